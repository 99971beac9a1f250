"""Boosting on all rows of a source that is larger than memory.

`stages` says which rows each fit may learn from, `scaling` adapts the sample's best candidate to
their number, and `parts` encodes them. `workflow/all_rows.py` runs the fits.
"""
