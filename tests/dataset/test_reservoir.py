import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from classwise.dataset.reservoir import N_STRATA, Reservoir


def _sample(labels, batch, capacity, low_priority=None):
    reservoir = Reservoir(lambda part, keep: part[keep], np.concatenate)
    for start in range(0, len(labels), batch):
        part = labels[start : start + batch]
        reservoir.add(part, part, capacity, part == low_priority)
    return reservoir.result()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    sizes=st.lists(st.integers(1, 9_000), min_size=2, max_size=5),
    batch=st.integers(200, 5_000),
    shuffled=st.booleans(),
)
def test_every_class_keeps_its_share_in_any_order(sizes, batch, shuffled):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    labels = np.random.default_rng(0).permutation(labels) if shuffled else labels
    kept, rows, _ = _sample(labels, batch, capacity=1_000)
    assert min(len(labels), 800) <= len(kept) <= 1_000
    assert (labels[rows] == kept).all() and (np.diff(rows) > 0).all()
    counts = np.bincount(kept)
    assert (counts >= np.minimum(sizes, 5)).all()
    assert abs(counts - np.array(sizes) * len(kept) / len(labels)).max() < 20


def test_the_sample_comes_from_all_over_the_rows():
    rows = _sample(np.zeros(100_000, int), 3_000, capacity=1_000)[1]
    assert np.ptp(np.bincount(rows // 10_000)) < 10
    assert np.ptp(np.bincount(rows % 2)) < 20


def test_low_priority_rows_go_first():
    labels = (np.arange(50_000) % 100 == 0).astype(int)
    assert _sample(labels, 3_000, capacity=1_000, low_priority=0)[0].sum() == 500


def test_endless_strata_stay_within_the_capacity():
    kept, _, strata = _sample(np.arange(100_000), 7_000, capacity=10_000)
    assert len(kept) <= 10_000 and strata.max() == N_STRATA - 1
