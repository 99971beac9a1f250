"""Weak slices: groups of rows, by one or two columns, on which the model does clearly worse.

Read `bins`, which cuts the columns; `scan`, which tests their ranges; and `select`, the entry.
"""
