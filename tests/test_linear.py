"""`normal` and `james-stein` against peers, textbooks and quadrature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from support import PEERS, data_frame, peer_table, simulate

import shrinkwise as sw


@pytest.mark.parametrize("name", ["homo200", "het200", "eight_schools"])
def test_normal_is_metafors_reml(name):
    x, se = peer_table(name)
    peer = PEERS["outputs"][name]["metafor.REML"]
    fit = sw.shrink(x, se, method="normal")
    assert fit.prior.sd**2 == pytest.approx(peer["tau2"], abs=1e-8)
    assert fit.prior.mean == pytest.approx(peer["beta"][0], abs=1e-8)
    assert_allclose(fit.estimate, peer["blup"], atol=1e-8)
    marginal = stats.norm(fit.prior.mean, np.hypot(fit.prior.sd, se))
    assert fit.log_likelihood == pytest.approx(marginal.logpdf(x).sum())


def test_eight_schools_pool_fully_and_sure_is_negative():
    fit = sw.shrink(*peer_table("eight_schools"), method="normal")
    assert (fit.prior.sd, round(fit.prior.mean, 3)) == (0, 7.686)
    assert fit.loss.unbiased < 0 < fit.loss.estimate


def test_bcg():
    trials = data_frame("meta_bcg")
    prior = sw.shrink(trials["log_rr"], trials["variance"].sqrt(), method="normal").prior
    assert (round(prior.sd**2, 4), round(prior.mean, 4)) == (0.3132, -0.7145)


@pytest.mark.parametrize("n", [8, 60])
def test_sd_integrates_over_the_mean_and_variance(n):
    x, se, _ = simulate(n, 4, spread=0.7)
    fit = sw.shrink(x, se, method="normal")

    def mass_and_error(tau2):
        w = 1 / (tau2 + se**2)
        mean, pooling = w @ x / w.sum(), w * se**2
        density = np.sqrt(w.prod() / w.sum() * (w @ w)) * np.exp(-w @ (x - mean) ** 2 / 2)
        bias = x + pooling * (mean - x) - fit.estimate
        return density * np.append(1, pooling * tau2 + pooling**2 / w.sum() + bias**2)

    totals = integrate.quad_vec(mass_and_error, 0, np.inf)[0]
    assert_allclose(fit.sd, np.sqrt(totals[1:] / totals[0]), rtol=0.01)


@pytest.mark.parametrize("spread", [0.1, 3])
@pytest.mark.parametrize("center", [None, 0.5])
def test_james_stein_is_the_textbook_rule(spread, center):
    x = spread * np.random.default_rng(5).standard_normal(20)
    target, constant = (x.mean(), 17) if center is None else (center, 18)
    factor = max(0, 1 - constant * 4 / np.sum((x - target) ** 2))
    fit = sw.shrink(x, 2, method="james-stein", center=center)
    assert_allclose(fit.estimate, target + factor * (x - target), atol=1e-12)


@pytest.mark.parametrize("method", ["normal", "james-stein"])
def test_an_outlier_stops_shrinking_and_a_note_says_so(method):
    x, se, _ = simulate(100)
    assert not sw.shrink(x, se, method=method).notes
    x[0] = 1e6
    fit = sw.shrink(x, se, method=method)
    assert_allclose(fit.estimate[1:], x[1:], atol=1e-3)
    assert "outliers" in fit.notes[0]
