"""Facts about kernels, and the rules that turn them into findings."""
