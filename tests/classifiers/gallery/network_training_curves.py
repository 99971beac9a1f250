"""A small network's loss under three ways of training."""

from sklearn.datasets import load_wine
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import minmax_scale

X, y = load_wine(return_X_y=True)
X, scores = minmax_scale(X), {}
for options in (
    {"solver": "sgd", "learning_rate_init": 0.2},
    {"solver": "sgd", "learning_rate_init": 0.2, "momentum": 0},
    {"solver": "adam", "learning_rate_init": 0.01},
):
    network = MLPClassifier(max_iter=100, random_state=0, **options).fit(X, y)
    scores[repr(options)] = [network.score(X, y), network.loss_curve_[-1], network.coefs_[0].std()]
