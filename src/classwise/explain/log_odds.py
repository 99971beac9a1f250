"""A logistic regression read whole: what each value of each column adds to the log odds."""

from dataclasses import dataclass, replace

import numpy as np

from classwise.columns.special_codes import name_code
from classwise.explain.formatting import format_value
from classwise.explain.perturbation import repeat_over_grids
from classwise.model.background import category_cells, set_cells, value_of
from classwise.model.trained import TrainedModel

_MAX_NUMBERS = 9


@dataclass(frozen=True, eq=False)
class LogOddsTable:
    """The log odds of each class of `outcomes` against the class `reference`.

    `base` is that of a row of medians and commonest categories, and each of `terms` is a column, a
    value, and what that value adds. They leave out the calibration's smoothing, which is no sum.
    """

    outcomes: list[str]
    reference: str
    base: np.ndarray
    terms: list[tuple[str, str, np.ndarray]]


def log_odds_table(trained: TrainedModel, max_terms: int) -> LogOddsTable:
    """Return the table of a single logistic regression of one target, up to about `max_terms`."""
    background, columns = trained.background, trained.schema.columns
    row, grids = trained.background_table().take(slice(1)), list[tuple[int, np.ndarray]]()
    for index in range(len(columns)) if len(columns) <= max_terms else _with_effects(trained):
        column = columns[index]
        if len(choices := background.choices[index]):
            is_category = column.kind == "category"
            typical = choices[0] if is_category else background.median(index, column.special)
            set_cells(row, index, np.array([typical]))
            if sum(len(cells) for _, cells in grids) <= max_terms:
                grids.append((index, _cells(trained, index, typical)[: max_terms + 1]))
    member, names = trained.ensemble.members[0], list(map(str, trained.target.class_names))
    reference = 1 if trained.target.positive == 0 else 0
    pipeline = member.pipelines[0]
    table = row.concat([row, repeat_over_grids(row, grids)])
    proba = pipeline.predict_encoded(pipeline.encoder.transform(table))
    if member.calibration is not None:
        proba = replace(member.calibration, floor=0.0).apply(proba)
    logs = np.log(np.maximum(proba, np.finfo(float).tiny))
    base, *odds = np.delete(logs - logs[:, [reference]], reference, axis=1)
    values = [(columns[index], cell) for index, cells in grids for cell in cells]
    terms = []
    for (column, cell), one in zip(values, odds, strict=True):
        value = value_of(column, cell)
        shown = name_code(cell) if cell in column.special else format_value(value, column)
        terms.append((column.name, shown, one - base))
    reference_name = names.pop(reference)
    return LogOddsTable(names, reference_name, base, terms)


def _with_effects(trained: TrainedModel) -> list[int]:
    """Return the columns that neither screening nor the penalty has left out, strongest first."""
    pipeline = trained.ensemble.first_pipeline
    features = pipeline.encoder.describe(trained.extractor.layout)
    sizes = np.abs(pipeline.heads[0].predictor.coef).max(axis=1)
    strongest = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    return list(dict.fromkeys(column for j in strongest for column in features[j].columns))


def _cells(trained: TrainedModel, index: int, typical: float) -> np.ndarray:
    """Return every category, or some numbers across the range and every code; and a blank."""
    column, background = trained.schema.columns[index], trained.background
    if column.kind == "category":
        return category_cells(column, background.has_rare(index), background.gaps[index])
    choices = background.choices[index]
    if len(choices) > _MAX_NUMBERS and not np.isnan(background.steps[index]):
        choices = choices[1:-1]  # The ends are near the values of two single rows.
    spread = choices[np.linspace(0, len(choices) - 1, _MAX_NUMBERS).round().astype(int)]
    blank = [np.nan] if background.gaps[index] else []
    return np.array([*np.unique([*spread, typical]), *column.special, *blank])
