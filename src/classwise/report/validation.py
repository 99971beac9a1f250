"""The cards that a validation team asks for: the whole model, its constraints, and its gains."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from classwise.classifiers.trees.predictor import TreePredictor
from classwise.columns.special_codes import name_code
from classwise.compare.findings.fairness import MIN_GROUP_ROWS
from classwise.compare.findings.readable import SmallTree, leaf_decision
from classwise.explain.log_odds import log_odds_table
from classwise.explain.rules import Node, Rules
from classwise.families import FAMILIES
from classwise.model.trained import TrainedModel
from classwise.numerals import percent
from classwise.plots.inputs import NamedOutcome
from classwise.report.page import MAX_TABLE_ROWS, Card, table

_MAX_LEAVES, _DECILES = 64, 10


def whole_model_cards(trained: TrainedModel, n_rows: int, show_rows: bool) -> Iterator[Card]:
    """Yield a tree or a logistic regression whole, if it is of one target and a plain table.

    `n_rows` is how many rows it learned from.
    """
    family, is_single = FAMILIES.get(trained.family), len(trained.ensemble.parts()) == 1
    is_plain = trained.target.form == "single" and not trained.extractor.layout.blocks
    if not (family and family.readable and is_single and is_plain):
        return
    head = trained.ensemble.first_pipeline.heads[0]
    if family.has_odds_ratios:
        yield from _logistic_cards(trained)
    elif (
        isinstance(head.predictor, TreePredictor) and len(head.predictor.feature) < 2 * _MAX_LEAVES
    ):
        root = Rules(trained, head, trained.background.gaps).root()
        shares = list(_leaf_shares(root))
        if show_rows or round(min(shares) * n_rows) >= MIN_GROUP_ROWS:
            decide = partial(leaf_decision, trained)
            tree = SmallTree(root, trained.target.class_names, np.nan, np.nan, decide)
            caption = (
                "Every rule of the model, with its answer and how often that was right in training."
            )
            yield Card("tree", "The whole tree", caption, tree, wide=True)


def _leaf_shares(node: Node) -> Iterator[float]:
    if not node.children:
        yield node.share
    for child in node.children:
        yield from _leaf_shares(child)


def _logistic_cards(trained: TrainedModel) -> Iterator[Card]:
    layout = trained.extractor.layout
    features = trained.ensemble.first_pipeline.encoder.describe(layout)
    found = log_odds_table(trained, MAX_TABLE_ROWS)
    caption = (
        f"A row's log odds against “{found.reference}” are the start plus what each of its values "
        "adds. Between the numbers that are shown, the effect is continuous."
    )
    if getattr(trained.ensemble.members[0].calibration, "floor", 0):
        caption += (
            " Calibration then draws extreme probabilities a little towards the class shares."
        )
    if n_joint := sum(len(one.columns) > 1 for one in features):
        caption += f" The sum is approximate, as {n_joint:,} features combine several columns."
    terms = [("Start", "", found.base), *found.terms]
    rows = [(column, value, *(f"{x:+z.3f}" for x in adds)) for column, value, adds in terms]
    headers = ("Column", "Value", *(f"Log odds of {name}" for name in found.outcomes))
    yield table("The logistic regression, column by column", caption, headers, rows, texts=2)


def constraint_cards(trained: TrainedModel) -> Iterator[Card]:
    """Yield the monotonic constraints in force, with the values that they do not cover."""
    directions = dict.fromkeys(trained.increasing, "Never falls")
    directions |= dict.fromkeys(trained.decreasing, "Never rises")
    rows = [
        (one.name, directions[one.name], ", ".join([*map(name_code, one.special), "missing"]))
        for one in trained.schema.columns
        if one.name in directions
    ]
    if rows:
        positive = trained.target.class_names[trained.target.positive or 0]
        caption = f"The probability of “{positive}” as a column rises, all else being equal."
        headers = ("Column", "Probability", "Outside the constraint")
        yield table("Constraints in force", caption, headers, rows, texts=3)


def gains_cards(named: NamedOutcome) -> Iterator[Card]:
    """Yield the gains table of two classes, if a decile is too large to describe individuals."""
    outcome = named.outcome
    if (positive := outcome.positive) is None or len(outcome.y) < _DECILES * MIN_GROUP_ROWS:
        return
    proba, weight = np.asarray(outcome.proba)[:, positive], outcome.row_weights
    expected, found = decile_sums(proba, outcome.y[:, 0] == positive, weight)
    if not found.sum() > 0:
        return
    size, gains = weight.sum() / _DECILES, found.cumsum() / found.sum()
    lifts = _DECILES * found / found.sum()
    shares = np.column_stack([expected / size, found / size, gains]).clip(0, 1).round(9)
    rows = [
        (str(n + 1), f"{size:,.0f}", *map(percent, shares[n]), f"{lifts[n]:.2f}")
        for n in range(_DECILES)
    ]
    caption = (
        f"Rows by falling probability of “{named.names[positive]}”. The first three deciles hold "
        f"{percent(shares[2, 2])} of those cases."
    )
    headers = ("Decile", "Rows", "Predicted", "Actual", "Cases so far", "Lift")
    yield table("Gains by decile", caption, headers, rows)


def decile_sums(proba: np.ndarray, is_case: np.ndarray, weight: np.ndarray) -> list[np.ndarray]:
    """Return each decile's expected and actual cases, likeliest first. Ties are shared pro rata."""
    level = np.unique(-proba, return_inverse=True)[1]
    total, *sums = (
        np.append(0, np.bincount(level, weight * x).cumsum()) for x in (1, proba, is_case)
    )
    edges = np.linspace(0, total[-1], _DECILES + 1)
    return [np.diff(np.interp(edges, total, one)) for one in sums]
