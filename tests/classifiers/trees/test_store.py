import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from classwise import DecisionTreeClassifier
from classwise.classifiers.trees.store import ForestBuilder


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 12), min_size=5, max_size=5), st.permutations(range(5)))
def test_parts_of_any_size_may_come_in_any_order(depths, order):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 3)), rng.integers(0, 3, 300)
    trees = [DecisionTreeClassifier(max_depth=depth).fit(X, y) for depth in depths]
    builder = ForestBuilder(5, 3, 3)
    for index in order:
        builder.add(index, trees[index]._grown)
    forest = builder.finish()
    forest.predictor.check()
    for index, tree in enumerate(trees):
        joined = forest.tree(index)
        np.testing.assert_array_equal(joined.predictor.predict_proba(X), tree.predict_proba(X))
        np.testing.assert_array_equal(joined.impurity, tree.tree_.impurity)
        np.testing.assert_array_equal(joined.n_samples, tree.tree_.n_node_samples)
