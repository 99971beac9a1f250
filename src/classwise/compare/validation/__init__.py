"""The folds, and the choices that are cross-fitted on their predictions."""
