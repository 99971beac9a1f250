import pickle
from dataclasses import fields, is_dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from classwise.errors import InputError
from classwise.features.table import Table
from classwise.runtime.pool import thread_budget
from tests.features.tables import category, dense, encode, names, table_of

EXTRAS = {"crosses": 5, "repeated_numbers": True, "arithmetic": 3, "rotation": 2}
ENCODINGS = [
    {},
    {"numbers": "raw", "categories": "native", "reduce": 4, **EXTRAS},
    {"numbers": "robust", "categories": "target", "reduce": 4},
    {"numbers": "quantile", "max_onehot": 3, "reduce": 4, **EXTRAS},
    {"numbers": "piecewise", "categories": "sparse", **EXTRAS},
    {"numbers": "raw", "non_negative": True, "reduce": 4, **EXTRAS},
]


def made_up(n_rows, seed=0):
    random = np.random.default_rng(seed)
    return table_of(
        income=np.where(random.random(n_rows) < 0.1, np.nan, random.lognormal(size=n_rows)),
        age=random.integers(-9, 9, n_rows).astype(float),
        area=category(random.choice(np.array(["north", "south", None]), n_rows)),
        shop=category(random.integers(40, size=n_rows)),
        note=[
            " ".join(random.choice(["good", "bad", "dog", "cat", "!"], 3)) for _ in range(n_rows)
        ],
        blank=np.full(n_rows, np.nan),
    )


@pytest.fixture(scope="module")
def table():
    return made_up(300)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_matrix_is_whole_and_described(table, encoding):
    encoder, X = encode(table.take(slice(200)), **encoding)
    encoder.check()
    new = pickle.loads(pickle.dumps(encoder)).transform(table)
    assert X.shape == (200, encoder.n_features) and new.shape == (300, encoder.n_features)
    assert len(names(encoder, table)) == len(encoder.categorical) == encoder.n_features
    for matrix in (X, new):
        assert matrix.dtype == np.float32
        assert matrix.flags.c_contiguous if isinstance(X, np.ndarray) else matrix.has_sorted_indices
        assert encoding.get("categories") == "native" or np.isfinite(dense(matrix)).all()
        assert not encoding.get("non_negative") or matrix.min() >= 0
    assert_allclose(dense(encoder.transform(table.take([7]))), dense(new)[7:8], atol=1e-5)
    assert encoder.transform(table.take(slice(0))).shape == (0, encoder.n_features)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_feature_depends_only_on_the_columns_that_it_names(table, encoding):
    encoder, _ = encode(table, **encoding)
    features, X = encoder.describe(table.layout), dense(encoder.transform(table))
    for column in range(6):
        rows = np.tile(np.arange(300)[:, None], 6)
        rows[:, column] = rows[::-1, column].copy()
        others = [column not in feature.columns for feature in features]
        assert_array_equal(dense(encoder.transform(table.mix(rows)))[:, others], X[:, others])


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(1, 12), st.integers(0, 99), st.sampled_from(ENCODINGS))
def test_a_fold_of_any_size_works(n_rows, seed, encoding):
    table = made_up(20, seed)
    encoder, X = encode(table.take(slice(n_rows)), **encoding)
    encoder.check()
    assert encoder.transform(table).shape == (20, X.shape[1])


def test_the_threads_do_not_change_the_matrix(table):
    results = []
    for n_jobs in (1, 3):
        with thread_budget(n_jobs):
            results.append(encode(Table.concat([table] * 10), **ENCODINGS[1])[1])
    assert_array_equal(*results)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("name", ["income", "age"])
def test_a_monotone_column_only_ever_raises_its_own_features(table, encoding, name):
    encoder, _ = encode(table, monotone=(name,), **encoding)
    column = table.layout.names.index(name)
    probe = table.take(np.zeros(200, int))
    probe.numbers[:, column] = np.linspace(-30, 30, 200)
    steps = np.nan_to_num(np.diff(dense(encoder.transform(probe)), axis=0))
    own = [feature.columns == (column,) for feature in encoder.describe(table.layout)]
    assert steps[:, own].min() >= 0 and steps[:, own].max() > 0
    assert_allclose(steps[:, np.logical_not(own)], 0, atol=1e-5)


def test_a_category_cannot_be_monotone(table):
    with pytest.raises(InputError, match="'area' cannot be increasing"):
        encode(table, monotone=("area",))


def test_with_nothing_to_learn_there_is_one_constant_feature():
    table = table_of(note=["a", "b"])
    encoder, X = encode(table)
    assert X.tolist() == encoder.transform(table).tolist() == [[0], [0]]


def test_a_table_of_another_layout_is_refused(table):
    with pytest.raises(ValueError, match="training layout"):
        encode(table)[0].transform(table_of(size=[1.0]))


def damaged(thing):
    """Yield copies of a record in which one array has the wrong type or shape, or a wild index."""
    if isinstance(thing, np.ndarray):
        yield thing.astype(np.float16)
        yield thing[None]
        if thing.dtype.kind == "i":
            yield np.full_like(thing, 10**6)
    elif is_dataclass(thing):
        for field in fields(thing):
            for value in damaged(getattr(thing, field.name)):
                yield replace(thing, **{field.name: value})


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_damaged_array_is_refused(table, encoding):
    encoder, _ = encode(table, **encoding)
    for part in encoder.parts:
        for broken in damaged(part):
            with pytest.raises(ValueError, match="expected"):
                replace(encoder, parts=(broken,)).check()
