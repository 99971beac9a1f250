import numpy as np

from classwise.explain.shap.columns import ColumnAttribution
from classwise.features.encode import Encoding, fit_encoder
from classwise.features.table import Layout, Table


def table(numbers):
    layout = Layout(("a", "b", "noise"), np.arange(3), ("",) * 3, np.empty(0, np.int64), ())
    return Table(layout, np.array(numbers, float), np.empty((len(numbers), 0), np.int32))


def test_a_derived_feature_is_shared_with_signs():
    numbers = np.random.default_rng(0).normal(size=(2000, 3))
    y = (numbers[:, :1] > numbers[:, 1:2]).astype(np.int32)
    encoder, _ = fit_encoder(Encoding("raw", rotation=1), table(numbers), y, (2,))
    attribution, row = ColumnAttribution(encoder, table(np.zeros((4, 3)))), table([[3, 1, 3]])
    effects = np.zeros((1, encoder.n_features))
    effects[0, 3] = 2  # The discriminant, which is about a - b.
    (shared,) = attribution.to_columns(effects, attribution.fractions(row))
    np.testing.assert_allclose(shared, [3, -1, 0], atol=0.35)
    np.testing.assert_allclose(shared.sum(), 2)
