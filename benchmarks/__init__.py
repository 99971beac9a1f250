"""Benchmarks against other libraries. Run them from the root of the repository."""
