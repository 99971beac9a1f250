"""The estimators. Each family has an estimator, a solver, kernels and a plain-data predictor."""
