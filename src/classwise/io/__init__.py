"""Readers and writers: files, folders and frames as a Polars frame of the cells as saved."""
