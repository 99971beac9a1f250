"""Comparing candidates: folds, trials, the schedule, the ensemble, the ranking and the estimate."""
