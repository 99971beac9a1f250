"""Files, folders and frames to one Polars frame with the cells as they were saved."""
