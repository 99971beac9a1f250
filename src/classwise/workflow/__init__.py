"""The stages of `classwise.train`, which `pipeline.py` runs in order.

This imports nothing, since a loaded model uses `folder.py` and must start quickly.
"""
