"""scikit-learn's stand-ins for what a run does around its classifiers, for `run.recipe`.

They only wrap our unfitted estimators. No model that is compared, saved or served uses them.
"""

from collections.abc import Sequence
from typing import Any

from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import VotingClassifier
from sklearn.multioutput import MultiOutputClassifier


def baseline() -> Any:
    """Return the classifier that predicts the class shares."""
    return DummyClassifier()


def weighted_mean(members: Sequence[Any], weights: list[float]) -> Any:
    """Return the classifier that averages its members' probabilities."""
    named = [(f"member_{n}", member) for n, member in enumerate(members, 1)]
    return VotingClassifier(named, voting="soft", weights=weights)


def with_probabilities(classifier: Any, n_outputs: int) -> Any:
    """Return a classifier that gives probabilities for each of so many outputs."""
    if not hasattr(classifier, "predict_proba"):
        classifier = CalibratedClassifierCV(classifier, ensemble=False)
    return MultiOutputClassifier(classifier) if n_outputs > 1 else classifier
