"""Number columns, in the form that each family learns best from."""

import numpy as np

from classwise.features.encoders.part import Encoding, Feature
from classwise.features.encoders.scaling import (
    BEND,
    FACTOR,
    FILL,
    LOW,
    OFFSET,
    Curves,
    Scaler,
    join,
    scaler,
)
from classwise.features.encoders.summary import Summary
from classwise.features.table import Layout, Shape, Table
from classwise.runtime.records import record, require

_N_KNOTS = 65
_MERGED_SHARE = 0.005  # Float32 merges a few neighbours in any large sample of real numbers.
_FLOAT32_MAX = float(np.finfo(np.float32).max)


@record("encoder.numbers")
class Numbers:
    """Features that each depend on one number."""

    mapping: Scaler | Curves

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
        if isinstance(self.mapping, Curves):
            return Feature(name, columns, "curve")
        rule = self.mapping.rules[:, j].tolist()
        if rule[FACTOR] == 0 and rule[FILL] == 1:
            return Feature(f"{name} is missing", columns, "missing")
        offset, scale = rule[OFFSET], 1 / (rule[FACTOR] or 1)
        if rule[LOW] == 0:
            name = f"{name} from {offset:.10g} to {offset + scale:.10g}"
        is_straight = rule[LOW] < 0 and rule[BEND] == 0
        return Feature(name, columns, "number" if is_straight else "curve", offset, scale)

    def check_against(self, shape: Shape) -> None:
        require(isinstance(self.mapping, Scaler | Curves), "a map of numbers")
        self.mapping.check_against(shape.n_numbers)


def fit_numbers(
    encoding: Encoding, summary: Summary, used: np.ndarray, free: np.ndarray
) -> list[Numbers]:
    """Return the parts for the `used` numbers. Only the `free` ones may have a missing flag."""
    if encoding.numbers == "raw" and not encoding.non_negative:
        return [Numbers(_raw(summary, used))]
    flags = scaler(free[summary.n_missing[free] > 0], spread=0.0, fill=1.0)
    if encoding.non_negative:
        n_bins = encoding.n_bins if encoding.numbers == "piecewise" else 1
        return [Numbers(join([_ramps(summary, used, n_bins), flags]))]
    if encoding.numbers == "quantile":
        return [Numbers(_normal_scores(summary, used)), Numbers(flags)]
    if encoding.numbers == "standard":
        return [Numbers(join([standard(summary, used), flags]))]
    scalers = [robust(summary, used)]
    if encoding.numbers == "piecewise":
        scalers.append(
            _ramps(summary, used[n_distinct(summary.ordered)[used] > 2], encoding.n_bins)
        )
    return [Numbers(join([*scalers, flags]))]


def n_distinct(ordered: np.ndarray) -> np.ndarray:
    """Count the different values in each ascending row, NaN aside."""
    return 1 + np.count_nonzero(ordered[:, 1:] > ordered[:, :-1], axis=1)


def standard(summary: Summary, used: np.ndarray) -> Scaler:
    """Return the map to mean 0 and deviation 1."""
    return scaler(used, summary.mean[used], summary.deviation[used])


def robust(summary: Summary, used: np.ndarray) -> Scaler:
    """Return the map by median and quartiles, bent so that outliers stay near."""
    lower, median, upper = summary.quantiles(np.array([0.25, 0.5, 0.75]))[used].T
    spread = np.where(upper > lower, upper - lower, 2 * summary.deviation[used])
    return scaler(used, median, spread, soft=True)


def _raw(summary: Summary, used: np.ndarray) -> Scaler:
    """Keep values as they are, but centre or widen them where float32 would merge them."""
    ordered = summary.ordered[used]
    median = summary.quantiles(np.array([0.5]))[used]
    with np.errstate(over="ignore"):
        plain = n_distinct(ordered.astype(np.float32))
        centred = n_distinct((ordered - median).astype(np.float32))
    if (np.maximum(plain, centred) < (1 - _MERGED_SHARE) * n_distinct(ordered)).any():
        return scaler(used, low=-np.inf, high=np.inf, fill=np.nan, wide=True)
    is_far = np.abs(median[:, 0]) > 1000 * summary.deviation[used]
    offset = np.where(is_far | (centred > plain), median[:, 0], 0)
    return scaler(used, offset, low=-_FLOAT32_MAX, high=_FLOAT32_MAX, fill=np.nan)


def _ramps(summary: Summary, used: np.ndarray, n_bins: int) -> Scaler:
    """Return features that each rise from 0 to 1 between two neighbouring quantiles."""
    edges = summary.quantiles(np.linspace(0, 1, n_bins + 1))[used]
    edges[:, 0], edges[:, -1] = summary.low[used], summary.high[used]
    edges = np.maximum.accumulate(np.minimum(edges, edges[:, -1:]), axis=1)
    row, step = np.nonzero(np.diff(edges) > 0)
    start, spread = edges[row, step], np.diff(edges)[row, step]
    median = summary.quantiles(np.array([0.5]))[used[row], 0]
    fill = np.clip((median - start) / spread, 0, 1)
    return scaler(used[row], start, spread, low=0.0, high=1.0, fill=fill)


def _normal_scores(summary: Summary, used: np.ndarray) -> Curves:
    """Return the map from a value's rank to the normal curve. Equal values take their mid-rank."""
    from scipy.special import ndtr, ndtri

    knots = summary.quantiles(ndtr(np.linspace(-3, 3, _N_KNOTS)))[used]
    knots[:, 0] = np.minimum(knots[:, 0], summary.low[used])
    knots[:, -1] = np.maximum(knots[:, -1], summary.high[used])
    ranks = np.empty_like(knots)
    for out, column, at in zip(ranks, used, knots, strict=True):
        known = summary.ordered[column, : summary.n_ordered[column]]
        twice_rank = known.searchsorted(at, "left") + known.searchsorted(at, "right")
        out[:] = (twice_rank + 1) / (2 * len(known) + 2)
    return Curves(used, knots, ndtri(ranks))
