"""Number columns, in the form that each family learns best from.

The forms are standard and robust scaling, rank-based normal scores, and piecewise linear encoding
(Gorishniy, Rubachev and Babenko, 2022), in which each feature rises from 0 to 1 over one bin.
"""

from dataclasses import replace

import numpy as np

from classwise.columns.special_codes import show_code
from classwise.features.encoders.part import Encoding, Feature
from classwise.features.encoders.scaling import QuantileMap, Scaler, make_scaler, stack_scalers
from classwise.features.encoders.summary import ColumnSummary
from classwise.features.special_codes import SpecialCodes
from classwise.features.table import Layout, Shape, Table
from classwise.numerals import distinct_digits, format_number
from classwise.runtime.records import record, require

_N_KNOTS = 65
_MERGED_SHARE = 0.005  # Float32 merges a few neighbours in any large sample of real numbers.
_FLOAT32_MAX = float(np.finfo(np.float32).max)


@record("encoder.numbers")
class NumberFeatures:
    """Features that each depend on one number."""

    mapping: Scaler | QuantileMap

    @property
    def width(self) -> int:
        return len(self.mapping.sources)

    def transform(self, table: Table) -> np.ndarray:
        return self.mapping.apply(table.numbers)

    def describe(self, layout: Layout) -> list[Feature]:
        return [self._feature(layout, j) for j in range(self.width)]

    def _feature(self, layout: Layout, j: int) -> Feature:
        source = self.mapping.sources[j]
        name, columns = layout.number_name(source), (int(layout.number_columns[source]),)
        if len(codes := layout.special.codes[layout.special.indicators == source]):
            code, subject = show_code(codes[0]), layout.names[columns[0]]
            return Feature(f"{subject} is special code {code}", columns, "special", values=(code,))
        return self.feature(j, name, columns)

    def feature(self, j: int, name: str, columns: tuple[int, ...]) -> Feature:
        """Return what output `j` means, given the name and the schema columns of its number."""
        if isinstance(self.mapping, QuantileMap):
            return Feature(name, columns, "curve")
        offset, factor, low, _, fill, softness = self.mapping.rules[:, j].tolist()
        if factor == 0 and fill == 1:
            return Feature(f"{name} is missing", columns, "missing")
        scale = 1 / (factor or 1)
        if low == 0:
            digits = distinct_digits(ends := (offset, offset + scale))
            name += " from " + " to ".join(format_number(end, digits) for end in ends)
        is_linear = low < 0 and softness == 0
        return Feature(name, columns, "number" if is_linear else "curve", offset, scale)

    def check_against(self, shape: Shape) -> None:
        require(isinstance(self.mapping, Scaler | QuantileMap), "a map of numbers")
        self.mapping.check_against(shape.n_numbers)


def fit_numbers(
    encoding: Encoding, summary: ColumnSummary, used: np.ndarray
) -> list[NumberFeatures]:
    """Return the parts for the `used` numbers."""
    if encoding.numbers == "exact":
        return [NumberFeatures(_unchanged(used))]
    if encoding.numbers == "raw" and not encoding.non_negative:
        return [NumberFeatures(_raw(summary, used))]
    with_missing = used[summary.n_missing[used] > 0]
    indicators = make_scaler(with_missing, spread=0.0, fill=1.0)
    if encoding.non_negative:
        n_bins = encoding.n_bins if encoding.numbers == "piecewise" else 1
        binned = _piecewise_linear(summary, used, n_bins)
        return [NumberFeatures(stack_scalers([binned, indicators]))]
    if encoding.numbers == "quantile":
        return [NumberFeatures(_normal_scores(summary, used)), NumberFeatures(indicators)]
    if encoding.numbers == "standard":
        return [NumberFeatures(stack_scalers([standard(summary, used), indicators]))]
    scalers = [robust(summary, used)]
    if encoding.numbers == "piecewise":
        non_binary = used[n_distinct(summary.ordered)[used] > 2]
        scalers.append(_piecewise_linear(summary, non_binary, encoding.n_bins))
    return [NumberFeatures(stack_scalers([*scalers, indicators]))]


def fit_special_codes(special: SpecialCodes, summary: ColumnSummary) -> NumberFeatures:
    """Return the 0/1 indicators, unscaled, of the special codes that the training rows have."""
    return NumberFeatures(make_scaler(special.indicators[summary.high[special.indicators] > 0]))


def without_special_codes(summary: ColumnSummary, table: Table) -> ColumnSummary:
    """Count as missing only the blanks, so that a column with none gets no indicator of them."""
    special, n_missing = table.layout.special, summary.n_missing.copy()
    np.subtract.at(n_missing, special.quantities, table.numbers[:, special.indicators].sum(axis=0))
    return replace(summary, n_missing=n_missing)


def fit_missing_indicators(summary: ColumnSummary, used: np.ndarray) -> NumberFeatures:
    """Return the part that says only whether each number is missing, if it ever was."""
    return NumberFeatures(make_scaler(used[summary.n_missing[used] > 0], spread=0.0, fill=1.0))


def n_distinct(ordered: np.ndarray) -> np.ndarray:
    """Count the different values in each ascending row, NaN aside."""
    return 1 + np.count_nonzero(ordered[:, 1:] > ordered[:, :-1], axis=1)


def standard(summary: ColumnSummary, used: np.ndarray) -> Scaler:
    """Return the map to mean 0 and standard deviation 1."""
    return make_scaler(used, summary.mean[used], summary.deviation[used])


def robust(summary: ColumnSummary, used: np.ndarray, fill: float = 0.0) -> Scaler:
    """Return the map by median and quartiles, with a smooth clip of outliers."""
    lower, median, upper = summary.quantiles(np.array([0.25, 0.5, 0.75]))[used].T
    spread = np.where(upper > lower, upper - lower, 2 * summary.deviation[used])
    return make_scaler(used, median, spread, fill=fill, soft=True)


def _unchanged(used: np.ndarray) -> Scaler:
    return make_scaler(used, low=-np.inf, high=np.inf, fill=np.nan, wide=True)


def _raw(summary: ColumnSummary, used: np.ndarray) -> Scaler:
    """Keep values as they are, but centre or widen them where float32 would merge them."""
    ordered = summary.ordered[used]
    median = summary.quantiles(np.array([0.5]))[used]
    with np.errstate(over="ignore"):
        plain = n_distinct(ordered.astype(np.float32))
        centred = n_distinct((ordered - median).astype(np.float32))
    if (np.maximum(plain, centred) < (1 - _MERGED_SHARE) * n_distinct(ordered)).any():
        return _unchanged(used)
    is_far = np.abs(median[:, 0]) > 1000 * summary.deviation[used]
    offset = np.where(is_far | (centred > plain), median[:, 0], 0)
    return make_scaler(used, offset, low=-_FLOAT32_MAX, high=_FLOAT32_MAX, fill=np.nan)


def _piecewise_linear(summary: ColumnSummary, used: np.ndarray, n_bins: int) -> Scaler:
    """Return features that each rise from 0 to 1 between two neighbouring quantiles."""
    edges = summary.quantiles(np.linspace(0, 1, n_bins + 1))[used]
    edges[:, 0], edges[:, -1] = summary.low[used], summary.high[used]
    edges = np.maximum.accumulate(np.minimum(edges, edges[:, -1:]), axis=1)
    row, step = np.nonzero(np.diff(edges) > 0)
    start, spread = edges[row, step], np.diff(edges)[row, step]
    median = summary.quantiles(np.array([0.5]))[used[row], 0]
    fill = np.clip((median - start) / spread, 0, 1)
    return make_scaler(used[row], start, spread, low=0.0, high=1.0, fill=fill)


def _normal_scores(summary: ColumnSummary, used: np.ndarray) -> QuantileMap:
    """Return the map from a value's rank to its normal score. Equal values take their mid-rank."""
    from scipy.special import ndtr, ndtri

    knots = summary.quantiles(ndtr(np.linspace(-3, 3, _N_KNOTS)))[used]
    knots[:, 0] = np.minimum(knots[:, 0], summary.low[used])
    knots[:, -1] = np.maximum(knots[:, -1], summary.high[used])
    ranks = np.empty_like(knots)
    for out, column, values in zip(ranks, used, knots, strict=True):
        known = summary.ordered[column, : summary.n_ordered[column]]
        twice_rank = known.searchsorted(values, "left") + known.searchsorted(values, "right")
        out[:] = (twice_rank + 1) / (2 * len(known) + 2)
    return QuantileMap(used, knots, ndtri(ranks))
