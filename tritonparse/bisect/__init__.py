"""Finding the commit or release that made a test fail. The command line is the public interface."""
