"""Estimators that fit and predict Dask arrays and frames where they lie.

Dask is imported only for Dask input, so a fitted estimator also loads where there is none.
"""

from classwise.dask.boosting import DaskHistGradientBoostingClassifier

__all__ = ["DaskHistGradientBoostingClassifier"]
