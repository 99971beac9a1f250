"""Finding rows that are nearly the same, with no column that says so.

Repeated measurements and oversampling with noise make tight clusters with empty space around them.
Independent rows have none: a ball of twice the radius holds at least twice the neighbours. The
clusters are the connected components of the rows within that radius (single linkage).
"""

import numpy as np

from classwise.dataset.dependence.groups import Grouping
from classwise.dataset.dependence.quick_model import holding_out, random_folds
from classwise.dataset.dependence.rows import Rows, whole_groups

_MIN_COLUMNS = 3
_MAX_ROWS = 200_000
_MAX_QUERIES, _MAX_DISTANCES = 200, 8_000_000
_RADII = (0.05, 0.1, 0.2, 0.3)  # As shares of the distance within which a tenth of the rows lie.
_MIN_SHARE = 0.15
_MAX_CLUSTER_SHARE = 0.25
_NEIGHBORS = 6
_MIN_GAP = 0.1


def find_near_copies(rows: Rows) -> Grouping | None:
    """Return the clusters of near copies, if the quick model gains from them."""
    others = [one.column for one in rows.features if not one.is_measurement]
    if len(rows.features) - len(others) < _MIN_COLUMNS or len(rows.index) > _MAX_ROWS:
        return None
    X = rows.matrix(rows.index, without=others)
    if (radius := _isolating_radius(X)) is None:
        return None
    clusters = _link(X, radius)
    if np.bincount(clusters).max() > _MAX_CLUSTER_SHARE * len(X):
        return None
    groups = np.arange(len(rows.y)) + len(X)
    groups[rows.index] = clusters
    if not rows.can_hold_out(groups):
        return None
    sample = whole_groups(rows.index, groups, rows.sample_size, 50)
    found = holding_out(
        rows.matrix(sample), rows.classes[sample], random_folds(groups[sample]), sample
    )
    if not found.exceeds(_MIN_GAP):
        return None
    return Grouping(groups, None, f"Rows have near copies, and with those held out {found}.")


def _isolating_radius(X: np.ndarray) -> float | None:
    """Return a distance within which many rows have neighbours, with few just beyond it."""
    n_queries = min(len(X), _MAX_QUERIES, _MAX_DISTANCES // len(X))
    queries = np.random.default_rng(0).choice(len(X), n_queries, replace=False)
    norms = (X**2).sum(axis=1)
    squared = norms[queries, None] + norms - 2 * X[queries] @ X.T
    squared[np.arange(n_queries), queries] = np.inf
    scale = np.quantile(squared[:, :: 1 + len(X) // 500], 0.1)
    for share in _RADII:
        limit = share**2 * scale
        inside = np.count_nonzero(squared < limit, axis=1)
        if np.mean(inside > 0) < _MIN_SHARE:
            continue
        around = np.count_nonzero(squared < 4 * limit, axis=1) - inside
        if np.mean(around[inside > 0] <= inside[inside > 0] / 4) > 0.8:
            return 1.5 * float(np.sqrt(limit))
    return None


def _link(X: np.ndarray, radius: float) -> np.ndarray:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    # `eps` allows an approximate search, which the empty space around the clusters makes safe.
    distances, neighbors = KDTree(X).query(X, _NEIGHBORS, eps=1, distance_upper_bound=2 * radius)
    source, rank = np.nonzero(distances < radius)
    edges = source, neighbors[source, rank]
    links = coo_array((np.ones(len(source), bool), edges), shape=(len(X), len(X)))
    return connected_components(links, directed=False)[1]
