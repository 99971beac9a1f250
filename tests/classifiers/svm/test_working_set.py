import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from classwise.classifiers.svm.smo import DualProblem
from classwise.classifiers.svm.working_set import next_working_set

SIZE = 64


@settings(max_examples=60, deadline=None, derandomize=True)
@given(n_samples=st.integers(2, 900), n_last=st.integers(0, SIZE), seed=st.integers(0, 100))
def test_a_working_set_is_the_worst_violators_of_the_buckets(n_samples, n_last, seed):
    rng = np.random.default_rng(seed)
    beta, gradient = rng.choice([0, 0.5, 1], n_samples), rng.normal(size=n_samples)
    last = rng.permutation(n_samples)[:n_last]
    dual = DualProblem(beta, gradient, np.zeros(n_samples), np.ones(n_samples))

    kept = [row for row in last if beta[row] == 0.5][: SIZE // 2]
    expected = set()
    for sign, bound in (1, 1), (-1, 0):
        worst = {}
        for row in np.argsort(-sign * gradient):
            if beta[row] != bound and row not in kept:
                worst.setdefault(row % SIZE, row)
        expected |= set(list(worst.values())[: (SIZE - len(kept)) // 2])
    assert list(next_working_set(dual.kkt_status(), last, SIZE)) == sorted(expected) + kept
