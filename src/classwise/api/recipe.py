"""A row of the leaderboard as an unfitted scikit-learn pipeline."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from classwise.classifiers.inputs import encode_labels
from classwise.classifiers.twins import wrappers
from classwise.columns.schema import Schema
from classwise.compare.leaderboard.models import RankedModel
from classwise.compare.leaderboard.params import final_steps
from classwise.compare.trials.cross_validation import CVResult
from classwise.compare.trials.problem import Problem
from classwise.compare.trials.sweeps import ParameterSweep
from classwise.compare.trials.trial import encoder_params
from classwise.errors import InputError
from classwise.features.encode import Encoding, fit_encoder
from classwise.features.extract import Extractor
from classwise.features.table import Table
from classwise.io.table import read_table
from classwise.model.trained import TrainedModel


@dataclass(frozen=True, eq=False, repr=False)
class TrainingColumns:
    """How a run read its columns, and what it asked of them. Clones share it.

    `problem` has the constraints and the scorecard's options, and none of the rows.
    """

    schema: Schema
    extractor: Extractor
    problem: Problem
    sweep: ParameterSweep

    def table(self, X: Any) -> Table:
        raw = read_table(X, expected=self.schema.names)
        return self.extractor.extract(self.schema.apply(raw).frame)

    def __sklearn_clone__(self) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<{len(self.schema.names)} columns>"


class ColumnEncoder(TransformerMixin, BaseEstimator):
    """Turns a frame of the training columns into a classifier's matrix."""

    def __init__(self, columns: TrainingColumns, encoding: Encoding, seed: int) -> None:
        self.columns, self.encoding, self.seed = columns, encoding, seed

    def fit(self, X: Any, y: Any) -> Self:
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any) -> Any:
        """Fit, and return the matrix with its target encodings cross-fitted."""
        table = self.columns.table(X)
        outputs = [encode_labels(one, table.n_rows) for one in np.atleast_2d(np.asarray(y).T)]
        codes = np.column_stack([labels.y for labels in outputs])
        n_classes = tuple(labels.n_classes for labels in outputs)
        encoding = replace(self.encoding, monotone=tuple(self.columns.problem.monotone))
        self.encoder_, matrix = fit_encoder(encoding, table, codes, n_classes, seed=self.seed)
        return matrix

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        return self.encoder_.transform(self.columns.table(X))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        features = self.encoder_.describe(self.columns.extractor.layout)
        return np.array([feature.name for feature in features], object)


class Recipe(Pipeline):
    """A pipeline that tells its classifier which features are categories, or are constrained.

    Only the fitted encoder knows, as the rows decide how many features a column gives.
    """

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        first = self[0]
        if len(self) == 1 or not isinstance(first, ColumnEncoder):  # A slice of a recipe.
            return super().fit(X, y, **params)
        matrix, rest = first.fit_transform(X, y), Pipeline(self.steps[1:])
        known = encoder_params(first.columns.problem, first.columns.sweep, first.encoder_)
        if known.get("pos_label") is not None:  # A run numbers its classes, in sorted order.
            known["pos_label"] = np.unique(y)[known["pos_label"]]
        names = {path: path.rpartition("__")[2] for path in rest.get_params()}
        rest.set_params(**{path: known[name] for path, name in names.items() if name in known})
        self.steps[1:] = rest.fit(matrix, y, **params).steps
        return self


def make_recipe(model: RankedModel, trained: TrainedModel) -> Pipeline:
    """Return a model's encoding and hyperparameters as a pipeline."""
    members = [_member(one, model.problem, trained) for one in model.saved_results]
    if len(members) == 1:
        return members[0]
    if not members:
        return Pipeline([("classifier", wrappers.baseline())])
    if len(model.problem.n_classes) > 1:
        raise InputError(
            "scikit-learn cannot average models of several outputs. Name a single model."
        )
    return Pipeline([("classifier", wrappers.weighted_mean(members, model.weights.tolist()))])


def _member(result: CVResult, problem: Problem, trained: TrainedModel) -> Pipeline:
    *transformers, classifier = final_steps(result, problem)
    classifier = wrappers.with_probabilities(classifier, len(problem.n_classes))
    no_rows = np.arange(0)
    empty = replace(problem, table=problem.table.take(no_rows), y=problem.y[no_rows])
    empty = replace(empty, weight=None, groups=None)
    columns = TrainingColumns(trained.schema, trained.extractor, empty, result.candidate.sweep)
    encoder = ColumnEncoder(columns, result.candidate.view.encoding, problem.seed)
    features = [("features", transformer) for transformer in transformers]
    return Recipe([("encoder", encoder), *features, ("classifier", classifier)])
