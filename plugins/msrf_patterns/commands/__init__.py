"""The commands of `msrf_patterns`."""
