"""Small interpretable models, fitted beside the chosen one to describe the data."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from classwise.classifiers.linear.logistic import LogisticRegression
from classwise.classifiers.trees.decision_tree import DecisionTreeClassifier
from classwise.classifiers.trees.predictor import TreePredictor
from classwise.compare.comparison import Comparison
from classwise.compare.families.size import screened_width
from classwise.compare.findings.subsample import subsample_folds
from classwise.compare.trials.cross_validation import cross_validate
from classwise.compare.trials.problem import Problem, View
from classwise.compare.trials.trial import (
    Candidate,
    Trial,
    ignore_convergence,
    run_on_threads,
    run_trial,
)
from classwise.dataset.dependence.rows import single_label
from classwise.explain.coefficients import OddsRatio, odds_ratios
from classwise.explain.odds_uncertainty import FisherInformation
from classwise.explain.rules import Node, Rules
from classwise.families import FAMILIES
from classwise.features.encode import Encoding
from classwise.metrics.outcome import Outcome
from classwise.metrics.resampling import score
from classwise.model.ensemble import Ensemble, Member
from classwise.model.trained import TrainedModel
from classwise.numerals import ROUGH, percent

_TREE_CELLS, _LINEAR_CELLS = 150_000, 3_000_000
_TREE_SCORED_ROWS = 50_000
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
        The cross-validated accuracy of a tree of this size, under the chosen model's decision rule.
    log_loss : float
        Its cross-validated log loss.
    decide : callable
        Takes a leaf, and returns the position in `classes` of what that rule answers there.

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
    decide: Callable[[Node], int]

    def __repr__(self) -> str:
        scores = f"Held-out accuracy {self.accuracy:.3f}, log loss {self.log_loss:.3f}"
        return "\n".join([*self._lines(self.root), scores])

    def _lines(self, node: Node) -> Iterator[str]:
        if not node.children:
            best = self.decide(node)
            condition = f"If {node.rule}" if node.rule else "Always"
            shares = (
                f"{percent(node.probabilities[best])} of them; {percent(node.share)} of the rows"
            )
            yield f"{condition}: {self.classes[best]} ({shares})"
        for child in node.children:
            yield from self._lines(child)


def leaf_decision(trained: TrainedModel, leaf: Node) -> int:
    """Return the class that a model of one tree answers at one of its leaves."""
    proba = np.array([leaf.probabilities])
    if (calibration := trained.ensemble.members[0].calibration) is not None:
        proba = calibration.apply(proba)
    return int(trained.decision.decide(proba)[0, 0])


@dataclass(frozen=True, eq=False)
class ScoredTree:
    """A small tree, and its `outcome` at these `positions` among the comparison's scored rows."""

    tree: SmallTree
    outcome: Outcome
    positions: np.ndarray


def small_tree(
    comparison: Comparison, trained: TrainedModel, leaves: int = 8, share: float = 1.0
) -> ScoredTree | None:
    """Fit a tree on the numbers and categories. None without any, or for several outputs.

    It decides by the rule of `trained`. Large data is sampled, and `share` scales the samples.
    """
    problem = replace(comparison.problem, monotone={})
    table = problem.table
    width = table.numbers.shape[1] + 4 * table.codes.shape[1]
    if len(problem.n_classes) > 1 or not width:
        return None
    layout = replace(table.layout, blocks=())
    problem = replace(problem, table=replace(table, layout=layout, blocks=()))
    n_folds = len(problem.validation.folds)
    n_scored = _TREE_SCORED_ROWS * share / n_folds / max(1, problem.n_classes[0] / 4, width / 50)
    problem, positions = subsample_folds(problem, n_folds, max(200, int(n_scored)))
    tree = DecisionTreeClassifier(
        criterion="entropy", max_leaf_nodes=leaves, min_samples_leaf=_MIN_LEAF_ROWS
    )
    encoding = Encoding("raw", "onehot", screen=screened_width(table))
    view = View(encoding, max(200, int(share * _TREE_CELLS / width)))
    candidate = Candidate("", tree, view)
    model = replace(
        _fitted(problem, candidate, trained),
        extractor=replace(trained.extractor, layout=layout),
        background=replace(trained.background, means=()),
    )
    head = model.ensemble.parts()[0][2].heads[0]
    if not isinstance(head.predictor, TreePredictor):
        return None
    result, truth = cross_validate(problem, candidate, run_on_threads), problem.truth
    outcome = comparison.plan.outcome(truth.y, result.predictions.proba, truth.weight)
    # The leaves that are shown are not calibrated, so neither are those that decide here.
    outcome = replace(outcome, predicted=trained.decision.decide(result.untuned.astype(float)))
    accuracy, loss = score(["accuracy", "log_loss"], outcome).values()
    root = Rules(model, head, trained.background.gaps, digits=ROUGH).root()
    names, decide = trained.target.class_names, partial(leaf_decision, model)
    return ScoredTree(SmallTree(root, names, accuracy, loss, decide), outcome, positions)


def readable_linear(
    comparison: Comparison,
    trained: TrainedModel,
    share: float = 1.0,
    max_classes: int | None = None,
) -> TrainedModel:
    """Return the model if it is one logistic regression, and otherwise a plain one of its data.

    Large data is sampled, and `share` scales the sample. With `max_classes`, only the commonest
    are fitted, which leaves the odds between those as they are (Begg and Gray, 1984).
    """
    if _has_odds_ratios(trained.family):
        return trained
    problem = _of_commonest(replace(comparison.problem, monotone={}), max_classes)
    return _fitted(problem, _plain_logistic(problem, share), trained)


def readable_odds(
    comparison: Comparison,
    linear: TrainedModel,
    share: float = 1.0,
    max_classes: int | None = None,
) -> tuple[OddsRatio, ...]:
    """Return the odds ratios of `readable_linear`'s model of the same sizes, with intervals."""
    problem, n_fitted = comparison.problem, comparison.chosen.n_training_rows
    if not _has_odds_ratios(comparison.chosen.family):
        problem = _of_commonest(problem, max_classes)
        n_fitted = min(problem.table.n_rows, _plain_logistic(problem, share).view.max_rows or 0)
    information = FisherInformation.of(linear, problem.table, n_fitted)
    return odds_ratios(linear, information)


def _has_odds_ratios(family: str) -> bool:
    return family in FAMILIES and FAMILIES[family].has_odds_ratios


def _of_commonest(problem: Problem, max_classes: int | None) -> Problem:
    """Return the rows of a single target's commonest classes, for a fit on all of them."""
    if max_classes is None or len(problem.n_classes) > 1 or problem.n_classes[0] <= max_classes:
        return problem
    rows = np.flatnonzero(single_label(problem.y) < max_classes)
    weight = None if problem.weight is None else problem.weight[rows]
    groups = None if problem.groups is None else problem.groups[rows]
    table, y = problem.table.take(rows), problem.y[rows]
    return replace(problem, table=table, y=y, weight=weight, groups=groups)


def _plain_logistic(problem: Problem, share: float) -> Candidate:
    table = problem.table
    texts = sum(block.maker.kind == "text" for block in table.layout.blocks)
    width = table.numbers.shape[1] + 4 * table.codes.shape[1] + _TEXT_WIDTH * len(table.blocks)
    affordable = _LINEAR_CELLS / (width * sum(problem.n_classes))
    n_classes = max(np.count_nonzero(np.bincount(output)) for output in problem.y.T)
    rows = max(300, int(share * max(40 * n_classes, affordable)))
    encoding = Encoding(characters=False, max_terms=5_000, reduce=None if texts else _COMPONENTS)
    encoding = replace(encoding, screen=screened_width(table))
    estimator = LogisticRegression(C=5.0 if texts else 1.0, tol=1e-3, max_iter=40)
    return Candidate("", estimator, View(encoding, rows))


def _fitted(problem: Problem, candidate: Candidate, trained: TrainedModel) -> TrainedModel:
    with ignore_convergence():
        result = run_trial(problem, Trial(candidate, None))
    pipeline = result.pipeline(candidate.sweep, 0, sum(problem.n_classes))
    return replace(trained, ensemble=Ensemble((Member("", "", (pipeline,)),), np.ones(1)))
