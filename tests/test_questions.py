"""Ranks, winners, contrasts, robust intervals and checks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import PEERS, data_frame, error, peer_table, simulate

import shrinkwise as sw
from shrinkwise.results import robust


def test_two_raw_rows_have_known_answers():
    fit = sw.shrink(pd.Series([1.0, 0.0], index=["a", "b"]), [0.6, 0.8])
    assert fit.prob_best() == pytest.approx(stats.norm.cdf([1, -1]), abs=0.02)
    assert fit.prob_above(0.4) == pytest.approx(stats.norm.sf([-1, 0.5]))
    gap = fit.contrast({"a": 1, "b": -1})
    assert (gap.estimate, gap.sd, gap.raw) == pytest.approx((1, 1, 1))
    assert (gap.lower, gap.upper) == pytest.approx((-0.96, 2.96), abs=0.05)


def test_draws_have_the_rows_moments_and_share_the_centres_error():
    fit = sw.shrink(*simulate(30, 1, 0.3)[:2], method="normal")
    draws = fit.draws(20_000)
    assert_allclose(draws.std(axis=0), fit.sd, rtol=0.08)
    assert draws.sum(axis=1).std() == pytest.approx(fit.total(range(30)).sd, rel=0.08)
    assert fit.total(range(30)).sd > 1.3 * np.sqrt(np.sum(fit.sd**2))
    assert np.array_equal(fit.draws(3, rng=4), fit.draws(3, rng=4))


@pytest.mark.parametrize("n", [200, 3000])
def test_rank_ranges_cover(n):
    x, se, theta = simulate(n, 2, 2)
    ranks, true = sw.shrink(x, se).ranks(), stats.rankdata(-theta)
    assert sorted(ranks.rank) == list(range(1, n + 1))
    assert 0.92 < np.mean((ranks.lower <= true) & (true <= ranks.upper)) < 0.99


def test_chance_of_best_is_calibrated():
    x, se, theta = simulate(4000, 3, 1)
    groups = np.arange(4000) % 1000
    fit = sw.shrink(x, se)
    chance, winners = fit.prob_best(groups), fit.top(within=groups)
    assert_allclose(np.bincount(groups, chance), 1)
    truly = (theta.reshape(4, -1) == theta.reshape(4, -1).max(axis=0)).ravel()
    assert chance[winners].mean() == pytest.approx(truly[winners].mean(), abs=0.04)


def test_the_winners_total_is_free_of_their_curse():
    covered, raw_covered = 0, 0
    for seed in range(60):
        x, se, theta = simulate(200, seed, 1.5, 0.6)
        fit = sw.shrink(x, se)
        winners = fit.top(20, raw=True)
        total = fit.total(winners)
        covered += total.lower <= theta[winners].sum() <= total.upper
        raw_covered += abs(total.raw - theta[winners].sum()) < 2 * np.sqrt(np.sum(se[winners] ** 2))
    assert covered >= 54 > 10 > raw_covered


def test_critical_values_are_ebcis():
    table = PEERS["cva"]
    for bias, kurtosis, alpha, expected in zip(
        *(table[k] for k in ("m2", "kappa", "alpha", "cv")), strict=True
    ):
        ours = robust.critical_value(np.array([bias], float), float(kurtosis), alpha)
        assert ours == pytest.approx([expected], rel=1e-5)


@pytest.mark.parametrize(
    ("name", "call"),
    [("eight_schools", "ebci"), ("het200", "ebci"), ("het200", "ebci.moderator.weighted")],
)
def test_robust_intervals_are_ebcis(name, call):
    (x, se), peer = peer_table(name), PEERS["outputs"][name][call]
    options = (
        {} if call == "ebci" else {"covariates": PEERS["inputs"][name]["z"], "weights": se**-2}
    )
    ours = sw.shrink(x, se, **options).robust_interval()
    assert_allclose(ours.estimate, peer["th_eb"], atol=1e-8)
    assert_allclose(ours.upper - ours.estimate, peer["half_length_robust"], rtol=1e-4)


def test_chetty_and_hendren():
    zones = data_frame("chetty_hendren_cz")
    fit = sw.shrink(
        "theta25", "se25", data=zones, covariates="stayer25", weights=zones["se25"] ** -2
    )
    ours, city = fit.robust_interval(0.9), zones["czname"].index_of("New York")
    assert_allclose(list(ours.coefficients.values()), [-1.44075, 0.032447], rtol=1e-5)
    assert np.mean((ours.upper - ours.estimate)[~fit.missing]) == pytest.approx(0.1952, abs=5e-5)
    assert [round(v[city], 3) for v in (ours.estimate, ours.lower, ours.upper)] == [
        -0.116,
        -0.18,
        -0.053,
    ]


def test_check_against_the_truth_is_the_loss():
    x, se, theta = simulate(300, 5)
    (score,) = sw.check(x, se, theta, 0, methods=["normal"]).scores
    assert score.measured == pytest.approx(error(sw.shrink(x, se, method="normal"), theta))


def test_thinning_tells_methods_apart_even_with_the_seed_that_made_the_noise():
    theta = np.repeat([-3.0, 3.0], 1500)
    x = theta + np.random.default_rng(0).standard_normal(3000)
    auto, normal = sw.check(x, 1, methods=["auto", "normal"], rng=0).scores
    assert auto.agrees
    assert normal.agrees
    assert auto.over_raw < 0.3 < 0.7 < normal.over_raw


def test_thinning_counts_and_means():
    rng = np.random.default_rng(6)
    rates = sw.check_rates(rng.binomial(100, rng.beta(20, 80, 2000)), 100)
    means = sw.check_means(
        rng.normal(np.repeat(rng.normal(size=500), 3)), np.arange(1500) // 3, methods=["auto"]
    )
    for (score,) in (rates.scores, means.scores):
        assert score.agrees
        assert 0.3 < score.over_raw < 0.9
