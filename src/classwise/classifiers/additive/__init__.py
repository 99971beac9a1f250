"""A generalised additive model with pairwise terms, fitted by bagged cyclic boosting.

Read `predictor` (the lookup tables), `solver` (the stages of a fit), `booster`, then `kernels`.
"""
