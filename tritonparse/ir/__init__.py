"""Readers for each stage of IR, and the source map that joins them."""
