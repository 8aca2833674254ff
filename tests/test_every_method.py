"""Properties that every method must have."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import assert_within_the_stated_bound, simulate, sure_by_differences

import shrinkwise as sw
from shrinkwise.engine import training

pytestmark = pytest.mark.parametrize("method", list(sw.methods.BY_NAME))


@pytest.mark.parametrize("center", [None, 0.3])
@pytest.mark.parametrize(("spread", "nulls"), [(1.5, 0), (4, 0.8), (0, 0)])
def test_sure_matches_finite_differences(method, center, spread, nulls):
    x, se, _ = simulate(40, 1, spread, nulls)
    loss = sw.shrink(x, se, method=method, center=center).loss
    expected = sure_by_differences(
        lambda x: sw.shrink(x, se, method=method, center=center).estimate, x, se
    )
    assert loss.unbiased == pytest.approx(expected, abs=2e-3 * loss.raw)


@pytest.mark.parametrize("n", [50, 8000])
@pytest.mark.parametrize(("scale", "offset"), [(1e9, 0), (1e-9, 0), (1, 1e6), (-1, 0)])
def test_answer_follows_the_units(method, n, scale, offset):
    x, se, _ = simulate(n, 2, 3, 0.6)
    order = np.random.default_rng(0).permutation(n)
    fit = sw.shrink(x, se, method=method)
    moved = sw.shrink(scale * x[order] + offset, abs(scale) * se[order], method=method)
    tolerance = 1e-6 if n < training.EXACT_ROWS or scale > 0 else 1e-3
    assert_allclose((moved.estimate - offset) / scale, fit.estimate[order], atol=tolerance)
    assert_allclose(moved.sd / abs(scale), fit.sd[order], atol=tolerance)
    assert_allclose(np.divide(moved.loss.interval(), scale**2), fit.loss.interval(), rtol=tolerance)


def test_exact_row_stays(method):
    fit = sw.shrink([5, -2, 1, 0, 3], [0, 1, 1, 1, 1], method=method)
    rest = sw.shrink([-2, 1, 0, 3], 1, method=method)
    assert (fit.estimate[0], fit.sd[0], fit.lfsr[0]) == (5, 0, 0)
    assert [bound[0] for bound in fit.interval()] == [5, 5]
    assert fit.loss.to_dict() == pytest.approx(rest.loss.to_dict())
    assert any("1 row with se = 0" in note for note in fit.notes)


@pytest.mark.parametrize(("x0", "se0"), [(np.nan, 1), (3, np.nan), (3, np.inf), (0, 0)])
def test_empty_rows_do_not_steer_the_fit(method, x0, se0):
    x, se, _ = simulate(30)
    alone = sw.shrink(x, se, method=method)
    fit = sw.shrink([*x, x0], [*se, se0], method=method)
    assert_allclose(fit.estimate[:-1], alone.estimate, atol=1e-9)
    assert_allclose(fit.sd[:-1], alone.sd, atol=1e-9)
    assert fit.loss.to_dict() == pytest.approx(alone.loss.to_dict())
    assert any("missing" in note for note in fit.notes)
    assert fit.missing[-1] == (se0 != 0)
    if fit.missing[-1] and fit.prior:
        assert fit.estimate[-1] == pytest.approx(fit.prior.mean, abs=1e-6)
        assert 0.999 * fit.prior.sd <= fit.sd[-1] < 1.5 * fit.prior.sd


@pytest.mark.parametrize("center", [None, 0])
@pytest.mark.parametrize("x", [[-0.2, -0.1, 0, 0.1, 0.2], [0.0] * 5])
def test_full_pooling_keeps_a_width(method, x, center):
    fit = sw.shrink(x, 1, method=method, center=center)
    low, high = fit.interval()
    assert np.abs(fit.estimate).max() < 0.11
    assert (high - low > 0.3).all()
    assert 0 < fit.loss.estimate < fit.loss.interval()[1]


@pytest.mark.parametrize("x", [[3.0], [3.0, -1.0]])
def test_too_few_rows_stay_raw(method, x):
    fit = sw.shrink(x, 2, method=method)
    assert fit.estimate.tolist() == x
    assert_allclose(fit.sd, 2)
    assert fit.loss.estimate == pytest.approx(4 * len(x))
    assert "needs 3 rows" in fit.notes[0]


@given(
    rows=st.lists(
        st.tuples(
            st.floats(-5, 5) | st.sampled_from([40.0, -40.0, 1e6]),
            st.floats(0.3, 3) | st.sampled_from([1e-8, 1e-3, 1e4, 1e8]),
        ),
        min_size=1,
        max_size=25,
    )
)
def test_answers_are_finite_and_ordered(method, rows):
    x, se = np.array(rows).T
    fit = sw.shrink(x, se, method=method)
    low, high = fit.interval()
    assert np.isfinite([fit.estimate, fit.sd, low, high]).all()
    assert (low <= high).all()
    assert ((fit.lfsr >= 0) & (fit.lfsr <= 1)).all()
    least, most = fit.loss.interval()
    assert 0 <= least <= fit.loss.estimate <= most < np.inf


@pytest.mark.parametrize("far", [[], [40, -40, 300]])
def test_cells_move_few_rows_by_a_hundredth_of_their_se(method, far, monkeypatch):
    x, se, _ = simulate(12_000, 3, 3, 0.8)
    x[: len(far)] = far
    binned = sw.shrink(x, se, method=method)
    monkeypatch.setattr(training, "EXACT_ROWS", len(x))
    exact = sw.shrink(x, se, method=method)
    assert_within_the_stated_bound(binned, exact, se)
    assert binned.loss.estimate == pytest.approx(exact.loss.estimate, rel=5e-3)
