"""The loss report in simulation, with θ fixed."""

import numpy as np
import pytest
from support import error, simulate

import shrinkwise as sw


@pytest.mark.parametrize("method", ["normal", "james-stein"])
@pytest.mark.parametrize(("n", "spread", "nulls"), [(10, 0, 0), (10, 2, 0), (100, 4, 0.8)])
def test_sure_is_unbiased_and_the_interval_covers(method, n, spread, nulls):
    _, se, theta = simulate(n, 6, spread, nulls)
    rng = np.random.default_rng(7)
    fits = [sw.shrink(rng.normal(theta, se), se, method=method) for _ in range(500)]
    loss = np.array([error(fit, theta) for fit in fits])
    miss = np.array([fit.loss.unbiased for fit in fits]) - loss
    low, high = np.array([fit.loss.interval(0.95) for fit in fits]).T
    assert abs(miss.mean()) < 3 * miss.std() / np.sqrt(len(fits))
    assert np.mean((low <= loss) & (loss <= high)) >= 0.93
    assert np.mean(high - low) <= 1.5 * 3.92 * np.sqrt(np.mean(miss**2))


def test_intervals_nest():
    loss = sw.shrink(*simulate(300)[:2]).loss
    (a, d), (b, c) = loss.interval(0.99), loss.interval(0.8)
    assert a < b <= loss.estimate <= c < d
    with pytest.raises(sw.InputError, match="between 0 and 1"):
        loss.interval(95)
