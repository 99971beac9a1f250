"""A points scorecard: logistic regression on the weights of evidence of a few bins a column.

Read `predictor` (the lookup tables), `binning`, `regression`, then `solver`, which joins them.
"""
