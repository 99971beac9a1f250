"""Seven classifiers on made-up documents, whose words lean towards their topic."""

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.naive_bayes import BernoulliNB, ComplementNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

rng = np.random.default_rng(0)
topics, y = rng.dirichlet(np.full(300, 0.5), 3), np.arange(1500) % 3
texts = [" ".join(f"word{n}" for n in rng.choice(300, 12, p=topics[k])) for k in y]
X = TfidfVectorizer(sublinear_tf=True).fit_transform(texts)
models = [
    MultinomialNB(alpha=0.1),
    ComplementNB(alpha=0.1),
    BernoulliNB(),
    LogisticRegression(C=5),
    LinearSVC(C=0.1, dual=False),
    SGDClassifier(loss="log_loss", alpha=1e-3, random_state=0),
    KNeighborsClassifier(30, weights="distance"),
]
scores = {type(m).__name__: m.fit(X[:600], y[:600]).score(X[600:], y[600:]) for m in models}
