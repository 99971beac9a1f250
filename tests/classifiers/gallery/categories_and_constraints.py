"""Histogram boosting on a made-up frame with categories, blanks and a monotonic column."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.inspection import PartialDependenceDisplay
from sklearn.metrics import roc_auc_score

rng = np.random.default_rng(0)
shop, price = rng.integers(8, size=4000), rng.normal(size=4000)
y = shop % 3 - 1 - price + rng.logistic(size=4000) > 0
X = pd.DataFrame({"shop": pd.Categorical(np.array([*"abcdefgh"])[shop]), "price": price})
X.loc[::10, "price"] = np.nan
model = HistGradientBoostingClassifier(
    max_iter=25, max_depth=3, monotonic_cst={"price": -1}, categorical_features="from_dtype"
).fit(X[:2000], y[:2000])
curve = PartialDependenceDisplay.from_estimator(
    model, X.dropna(), ["price"], method="brute", grid_resolution=4
).pd_results[0]
scores = {"AUC": roc_auc_score(y[2000:], model.decision_function(X[2000:])), "curve": curve.average}
