"""Nearest neighbours on two components of the wines, from PCA and from LDA."""

from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

X, y = load_wine(return_X_y=True, as_frame=True)
scores = {}
for projection in PCA(2), LinearDiscriminantAnalysis(n_components=2):
    model = make_pipeline(
        StandardScaler(), projection, KNeighborsClassifier(weights="distance")
    ).set_output(transform="pandas")
    scores[type(projection).__name__] = cross_val_score(model, X, y, cv=3)
    columns = model[:-1].fit_transform(X, y).columns
    scores[tuple(columns)] = projection.explained_variance_ratio_
