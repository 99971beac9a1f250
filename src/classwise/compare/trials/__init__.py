"""Fitting one candidate on its folds: on local threads, on a cluster, or from saved trials."""
