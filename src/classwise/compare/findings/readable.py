"""Small interpretable models, fitted beside the chosen one to describe the data."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from classwise.classifiers.linear.logistic import LogisticRegression
from classwise.classifiers.trees.decision_tree import DecisionTreeClassifier
from classwise.classifiers.trees.predictor import TreePredictor
from classwise.compare.comparison import Comparison
from classwise.compare.trials.cross_validation import cross_validate
from classwise.compare.trials.problem import Problem, View
from classwise.compare.trials.trial import (
    Candidate,
    Trial,
    ignore_convergence,
    run_on_threads,
    run_trial,
)
from classwise.explain.coefficients import OddsRatio, odds_ratios
from classwise.explain.odds_uncertainty import FisherInformation
from classwise.explain.rules import Node, Rules
from classwise.families import FAMILIES
from classwise.features.encode import Encoding
from classwise.model.ensemble import Ensemble, Member
from classwise.model.trained import TrainedModel

_TREE_CELLS, _LINEAR_CELLS = 150_000, 3_000_000
_TEXT_WIDTH, _COMPONENTS = 20, 8
_MIN_LEAF_ROWS = 5  # A leaf of fewer rows would describe individuals.


@dataclass(frozen=True, repr=False)
class SmallTree:
    """A small tree, with the scores that such a tree has on held-out rows. It prints as rules.

    Attributes
    ----------
    root : Node
        The root node. Each node has its `rule`, its `share` of the rows, its class `probabilities`
        and its `children`, of which a leaf has none.
    classes : tuple
        The class names, in the order of each node's `probabilities`.
    accuracy : float
        The cross-validated accuracy of a tree of this size.
    log_loss : float
        Its cross-validated log loss.

    Examples
    --------
    >>> import classwise as cw
    >>> rows = {"length": [1, 2, 3, 4, 11, 12, 13, 14.5] * 5, "size": [*"SSSSLLLL"] * 5}
    >>> tree = cw.train(rows, target="size", models="logistic").small_tree(leaves=2)
    >>> len(tree.root.children), tree.accuracy
    (2, 1.0)
    """

    root: Node
    classes: tuple
    accuracy: float
    log_loss: float

    def __repr__(self) -> str:
        scores = f"Held-out accuracy {self.accuracy:.3f}, log loss {self.log_loss:.3f}"
        return "\n".join([*self._lines(self.root), scores])

    def _lines(self, node: Node) -> Iterator[str]:
        if not node.children:
            best = int(np.argmax(node.probabilities))
            condition = f"If {node.rule}" if node.rule else "Always"
            shares = f"{node.probabilities[best]:.0%} of them; {node.share:.0%} of the rows"
            yield f"{condition}: {self.classes[best]} ({shares})"
        for child in node.children:
            yield from self._lines(child)


def small_tree(comparison: Comparison, trained: TrainedModel, leaves: int = 8) -> SmallTree | None:
    """Fit a tree on the numbers and categories. None without any, or for several outputs."""
    problem = replace(comparison.problem, monotone={})
    table = problem.table
    width = table.numbers.shape[1] + 4 * table.codes.shape[1]
    if len(problem.n_classes) > 1 or not width:
        return None
    layout = replace(table.layout, blocks=())
    problem = replace(problem, table=replace(table, layout=layout, blocks=()))
    tree = DecisionTreeClassifier(
        criterion="entropy", max_leaf_nodes=leaves, min_samples_leaf=_MIN_LEAF_ROWS
    )
    candidate = Candidate("", tree, View(Encoding("raw", "onehot"), max(200, _TREE_CELLS // width)))
    predictions = cross_validate(problem, candidate, run_on_threads).predictions
    truth = problem.truth
    model = replace(
        _fitted(problem, candidate, trained),
        extractor=replace(trained.extractor, layout=layout),
        background=replace(trained.background, means=()),
    )
    head = model.ensemble.parts()[0][2].heads[0]
    if not isinstance(head.predictor, TreePredictor):
        return None
    accuracy = np.average(predictions.proba.argmax(axis=1) == truth.y[:, 0], weights=truth.weight)
    root = Rules(model, head, trained.background.gaps).root()
    return SmallTree(root, trained.target.class_names, float(accuracy), float(predictions.loss))


def readable_linear(comparison: Comparison, trained: TrainedModel) -> TrainedModel:
    """Return the model if it is one logistic regression, and otherwise a plain one of its data."""
    if _has_odds_ratios(trained.family):
        return trained
    problem = replace(comparison.problem, monotone={})
    return _fitted(problem, _plain_logistic(problem), trained)


def readable_odds(comparison: Comparison, linear: TrainedModel) -> tuple[OddsRatio, ...]:
    """Return the odds ratios of `readable_linear`'s model, with their intervals."""
    table, n_fitted = comparison.problem.table, comparison.chosen.n_training_rows
    if not _has_odds_ratios(comparison.chosen.family):
        n_fitted = min(table.n_rows, _plain_logistic(comparison.problem).view.max_rows or 0)
    information = FisherInformation.of(linear, table, n_fitted)
    return odds_ratios(linear, information)


def _has_odds_ratios(family: str) -> bool:
    return family in FAMILIES and FAMILIES[family].has_odds_ratios


def _plain_logistic(problem: Problem) -> Candidate:
    table = problem.table
    texts = sum(block.maker.kind == "text" for block in table.layout.blocks)
    width = table.numbers.shape[1] + 4 * table.codes.shape[1] + _TEXT_WIDTH * len(table.blocks)
    rows = max(300, 40 * max(problem.n_classes), _LINEAR_CELLS // (width * sum(problem.n_classes)))
    encoding = Encoding(characters=False, max_terms=5_000, reduce=None if texts else _COMPONENTS)
    estimator = LogisticRegression(C=5.0 if texts else 1.0, tol=1e-3, max_iter=40)
    return Candidate("", estimator, View(encoding, rows))


def _fitted(problem: Problem, candidate: Candidate, trained: TrainedModel) -> TrainedModel:
    with ignore_convergence():
        result = run_trial(problem, Trial(candidate, None))
    pipeline = result.pipeline(candidate.sweep, 0, sum(problem.n_classes))
    return replace(trained, ensemble=Ensemble((Member("", "", (pipeline,)),), np.ones(1)))
