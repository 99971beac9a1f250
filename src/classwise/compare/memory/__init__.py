"""Keeping a comparison to `--memory-limit`.

`footprint` bounds what a candidate takes, and `gate` holds that against what is free.
"""
