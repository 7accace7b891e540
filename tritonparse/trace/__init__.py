"""Typed events; finding, reading and indexing trace files."""
