"""Fitting one candidate on its folds: here, on a cluster, or from kept trials."""
