"""Our own estimators. Each family has an estimator, a solver, kernels and a plain predictor."""
