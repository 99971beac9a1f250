"""Every estimator gives one result on any thread count, in any thread or process, and stops."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import classwise as cw
from tests.classifiers.estimators import every_estimator, outputs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def fitted_outputs(entry, n_samples=1000, n_features=8, **settings):
    X, y = entry.data(n_samples, n_features=n_features)
    X = X.astype(np.float32)
    return outputs(entry.build(**settings).fit(X, y), X)


@every_estimator
def test_the_thread_count_never_changes_a_result(entry):
    one, *others = (fitted_outputs(entry, 6000, 50, n_jobs=n_jobs) for n_jobs in (1, 2, 3, 7))
    for other in others:
        assert_array_equal(other, one)


@every_estimator
@pytest.mark.skipif(not hasattr(os, "fork"), reason="Only POSIX systems fork.")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_after_a_fork(entry):
    expected = fitted_outputs(entry, 6000, 50, n_jobs=2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        found = pool.apply_async(fitted_outputs, (entry, 6000, 50), {"n_jobs": 2}).get(timeout=300)
    assert_array_equal(found, expected)


@every_estimator
def test_from_several_threads_at_once(entry):
    X, y = entry.data(1000)
    shared = entry.build(n_jobs=2).fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        fits = [pool.submit(fitted_outputs, entry, n_jobs=2) for _ in range(4)]
        predictions = [pool.submit(outputs, shared, X) for _ in range(8)]
    for fit in fits:
        assert_array_equal(fit.result(), fitted_outputs(entry))
    for prediction in predictions:
        assert_array_equal(prediction.result(), outputs(shared, X))


@every_estimator
def test_ctrl_c_stops_the_work_and_leaves_no_thread_running(entry):
    """Work is counted in processor time, which a busy machine does not stretch."""
    expected = fitted_outputs(entry, 6000, 50, n_jobs=2)
    X, y = entry.data(30_000, n_features=50)
    X, y = X.astype(np.float32), np.random.default_rng(0).permutation(y)
    model = entry.build(n_jobs=2, **entry.endless)
    pressed = []

    def press():
        pressed.append(time.process_time())
        signal.raise_signal(signal.SIGINT)

    timer = threading.Timer(0.2, press)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        while not pressed or timer.is_alive():
            model.fit(X, y).predict(X)
    stopped = time.process_time()
    time.sleep(0.1)
    assert time.process_time() - stopped < 0.05
    assert stopped - pressed[0] < 2  # a second on each of two threads
    assert_array_equal(fitted_outputs(entry, 6000, 50, n_jobs=2), expected)


def test_dask_tells_fitted_models_apart():
    from dask.base import tokenize

    X = np.arange(8.0)[:, None]
    one, other = (cw.GaussianNB().fit(X, y) for y in ([0, 1] * 4, [0] * 4 + [1] * 4))
    assert tokenize(one) != tokenize(other)
