import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from classwise.explain.shap.link import backprop_calibration, rescale_to_total
from classwise.model.calibration import Calibration


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(0, 10_000), st.floats(0, 3), st.sampled_from([0, 1e-6, 0.1]))
def test_multipliers_turn_one_change_into_the_other(seed, power, floor):
    rng = np.random.default_rng(seed)
    shares, start, end = (
        np.hstack([rng.dirichlet([0.5] * size, rows) for size in (2, 4)]) for rows in (1, 1, 9)
    )
    end[0] = [1, 0, 0, 0, 1, 0]
    calibration, multipliers = (
        Calibration((2, 4), shares[0], power, 0.3, floor),
        rng.normal(size=(9, 6)),
    )
    inner = backprop_calibration(multipliers, calibration, start, end)
    outer = multipliers * (calibration.apply(end) - calibration.apply(start))
    rows = slice(int(floor == 0), None)  # Without a floor, a probability of 0 underflows.
    np.testing.assert_allclose((inner * (end - start)).sum(1)[rows], outer.sum(1)[rows], atol=1e-9)
    assert np.isfinite(inner).all()


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(0, 10_000), st.floats(-1, 1))
def test_rescaling_reaches_the_total_and_keeps_signs(seed, total):
    effects = np.random.default_rng(seed).uniform(0.01, 1, 5) * [1, -1, 0, 1, -1]
    rescaled = rescale_to_total(effects, np.array(total))
    assert abs(rescaled.sum() - total) < 1e-12
    np.testing.assert_array_equal(np.sign(rescaled), np.sign(effects))
    np.testing.assert_allclose(rescale_to_total(effects, np.array(effects.sum())), effects)
