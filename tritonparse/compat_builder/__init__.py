"""Finding which Triton commit builds with which LLVM commits. The command line is the public interface."""
