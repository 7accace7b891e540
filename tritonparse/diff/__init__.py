"""Comparing compilations and whole traces."""
