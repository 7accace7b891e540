"""Listing the kernels and launches in a trace. The entry point is `tritonparse.info.cli.info_command`."""
