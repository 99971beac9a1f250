"""The labelled rows of a run: the target, the columns to use, duplicates, and sampling."""
