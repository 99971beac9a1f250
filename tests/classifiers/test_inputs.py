import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.utils import check_array

from classwise import LogisticRegression
from classwise.classifiers.arrays import as_matrix, is_finite
from classwise.classifiers.inputs import encode_labels


@pytest.mark.parametrize(("dtype", "labels"), [("Int64", [2**60, 2**60 + 1]), ("boolean", [0, 1])])
def test_nullable_labels_keep_their_type(dtype, labels):
    y = pd.Series(labels, dtype=dtype)
    classes = encode_labels(y, 2).classes[0]
    assert classes.dtype == y.dtype.numpy_dtype and classes.tolist() == labels
    with pytest.raises(ValueError, match="NaN"):
        encode_labels(y.reindex([0, 1, 2]), 3)


def test_a_linear_model_can_be_set_by_hand():
    model = LogisticRegression()
    model.coef_, model.intercept_, model.classes_ = np.eye(3), 5.0, np.arange(3)
    np.testing.assert_array_equal(model.decision_function(np.eye(3)), np.eye(3) + 5)
    model.intercept_ = np.zeros(2)
    with pytest.raises(ValueError, match="broadcast"):
        model.predict(np.eye(3))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 150), st.integers(1, 30), st.sampled_from([np.float32, np.float64]))
def test_columns_become_the_same_rows(n_rows, n_columns, dtype):
    X = np.arange(n_rows * n_columns, dtype=dtype).reshape(n_columns, n_rows).T
    for given_as in X, X[::2], X[:, ::2]:
        rows = as_matrix(given_as)
        assert rows.flags.c_contiguous and not rows.flags.writeable
        np.testing.assert_array_equal(rows, given_as)


def test_many_columns_become_rows_on_several_threads():
    X = np.arange(5001 * 259, dtype=np.float32).reshape(5001, 259).T
    np.testing.assert_array_equal(as_matrix(X, 2), X)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 200), st.integers(0, 199), st.sampled_from([np.inf, -np.inf, np.nan, 3e38]))
def test_one_odd_value_is_seen_anywhere(length, position, value):
    X = np.ones((1, length), np.float32)
    X[0, position % length] = value
    assert is_finite(as_matrix(X)) == np.isfinite(value)
    assert is_finite(as_matrix(X), allow_nan=True) != np.isinf(value)


@pytest.mark.parametrize(
    "dtypes",
    [("f4", "f4"), ("f4", "i1"), ("f4", "i8"), ("?", "f8"), ("?", "u1"), ("Int64", "f4")],
    ids=str,
)
def test_a_frame_is_read_as_scikit_learn_reads_it(dtypes):
    frame = pd.DataFrame({"a": [0, 1, 1], "b": [1, 0, 7]})
    frame = frame.astype(dict(zip("ab", dtypes, strict=True)))
    model = LogisticRegression().fit(frame, [0, 1, 1])
    wanted = check_array(frame, dtype=(np.float64, np.float32))
    np.testing.assert_array_equal(model._check_predict_input(frame), wanted, strict=True)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["b", "a"]])
    with pytest.warns(UserWarning, match="valid feature names"):
        model.predict(wanted)
    assert not hasattr(model.fit(wanted, [0, 1, 1]), "feature_names_in_")
