import numpy as np
import pandas as pd
import pytest

from classwise import LogisticRegression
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
