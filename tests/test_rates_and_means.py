import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import PEERS, data_frame, error, simulate

import shrinkwise as sw
from shrinkwise.engine import training
from shrinkwise.likelihoods.student import VariancePrior


@pytest.mark.parametrize(
    ("a", "b", "trials"),
    [(0.5, 500, (20, 2000)), (5, 5, (1, 10)), (0.3, 0.3, (1, 20)), (2, 200, (3, 300))],
)
def test_rates_come_within_5_percent_of_the_true_rule(a, b, trials):
    rng, errors, covered = np.random.default_rng(1), [], 0
    for _ in range(20):
        n, theta = np.exp(rng.uniform(*np.log(trials), 1000)).round(), rng.beta(a, b, 1000)
        k = rng.binomial(n.astype(int), theta)
        fit = sw.shrink_rates(k, n)
        errors.append([error(fit, theta), np.sum(((k + a) / (n + a + b) - theta) ** 2)])
        low, high = fit.loss.interval()
        covered += low <= errors[-1][0] <= high
    ours, true_rule = np.sum(errors, axis=0)
    assert ours < 1.05 * true_rule
    assert covered >= 18
    assert fit.loss.unbiased is None


def test_the_rates_likelihood_is_scipys():
    rng = np.random.default_rng(2)
    k = rng.binomial(50, rng.beta(30, 200, 300))
    fit = sw.shrink_rates(k, 50)
    best = stats.fit(stats.betabinom, k, {"n": (50, 50), "a": (1, 300), "b": (1, 2000)})
    assert fit.log_likelihood == pytest.approx(-best.nllf(), abs=0.1)


@pytest.mark.parametrize(
    ("k", "n"),
    [
        ([0, 20, 3, 1], [3, 700, 3, 9]),
        ([0] * 30, [10] * 30),
        ([5, 7, 9], [5, 7, 9]),
        ([0], [4]),
        ([0, 1, 1, 0, 1], [1] * 5),
        ([1, 0, 2, None, 0], [9, 0, 9, 9, 9]),
        ([3, 10**11, 0, 5], [10**12, 10**12, 10**9, 10]),
    ],
)
@pytest.mark.parametrize("grouped", [False, True])
def test_rates_stay_inside_0_and_1_with_a_width(k, n, grouped):
    fit = sw.shrink_rates(k, n, groups=np.arange(len(k)) % 2 if grouped else None)
    low, high = fit.interval()
    assert ((low >= 0) & (low < high) & (high <= 1) & (fit.sd > 0)).all()
    assert ((fit.estimate > 0) & (fit.estimate < 1)).all()
    assert fit.loss.estimate > 0


def test_rates_follow_trials_and_survive_a_broken_row():
    rng = np.random.default_rng(3)
    n = np.exp(rng.uniform(2, 7, 600)).round()
    theta = rng.beta(40 * np.log(n), 1000)
    k = rng.binomial(n.astype(int), theta)
    fit = sw.shrink_rates([*k, 1000], [*n, 1000])
    truth = (k + 40 * np.log(n)) / (n + 40 * np.log(n) + 1000)
    assert np.sum((fit.estimate[:-1] - theta) ** 2) < 1.3 * np.sum((truth - theta) ** 2)
    assert fit.estimate[-1] > 0.99


@pytest.mark.parametrize(
    ("k", "n", "message"),
    [
        ([1, 5], [4, 4], "is above 'trials' in row 2"),
        ([0.2, 1], 4, "not a count in row 1"),
        ([1], [-1], "not a count"),
    ],
)
def test_bad_counts_are_named(k, n, message):
    with pytest.raises(sw.InputError, match=message):
        sw.shrink_rates(k, n)


def test_upworthy():
    arms = data_frame("upworthy_exploratory").filter(pl.col("suspect_window") == 0)
    (score,) = sw.check_rates("c1", "n1", "c2", "n2", data=arms, groups="test_id").scores
    assert score.over_raw <= 0.65
    assert score.agrees
    fit = sw.shrink_rates("c1", "n1", data=arms, groups="test_id")
    usual = fit.contrast(1 / arms.select(pl.len().over("test_id")).to_series())
    assert fit.total(fit.top(raw=True)).estimate / usual.estimate - 1 == pytest.approx(
        0.17, abs=0.02
    )


@pytest.mark.parametrize("spread", [0.5, 2])
def test_neyman_scott(spread):
    rng = np.random.default_rng(4)
    theta = rng.normal(0, spread, 2000)
    pairs = rng.normal(theta, 1, (2, 2000))
    fit = sw.shrink_means(pairs.ravel(), np.tile(np.arange(2000), 2))
    oracle = pairs.mean(axis=0) * spread**2 / (spread**2 + 0.5)
    assert error(fit, theta) < 1.1 * np.sum((oracle - theta) ** 2)
    assert fit.loss.estimate == pytest.approx(error(fit, theta), rel=0.2)


def test_small_units_are_shrunk_and_named():
    rng = np.random.default_rng(5)
    units = ["single", "pair", "pair", *np.repeat(list("abcdefghijkl"), 30)]
    frame = pd.DataFrame({"y": [9, 8, 8, *rng.normal(0, 4, 360)], "unit": units})
    fit = sw.shrink_means("y", "unit", data=frame)
    assert list(fit.ids[:3]) == ["single", "pair", "a"]
    assert (fit.estimate[:2] < [7, 7.5]).all()
    assert (fit.columns.se[:2] > 2).all()
    assert list(fit.to_frame()["n"][:3]) == [1, 2, 30]
    with pytest.raises(sw.InputError, match="varies within a unit"):
        sw.shrink_means("y", "unit", data=frame, covariates="y")
    with pytest.raises(sw.InputError, match="noise cannot be estimated"):
        sw.shrink_means([1, 2, 3], list("abc"))


def test_moderation_against_limma():
    given, limma = PEERS["inputs"]["variances200"], PEERS["outputs"]["variances200"]["limma"]
    variances, df = np.broadcast_arrays(np.array(given["s2"]), np.array(given["df"], float))
    theirs = VariancePrior(limma["df.prior"], limma["var.prior"])
    assert_allclose(theirs.moderate(variances, df), limma["var.post"], rtol=1e-9)
    ours = VariancePrior.of(variances, df)
    assert_allclose(ours.moderate(variances, df), limma["var.post"], rtol=0.04)
    likelihoods = [stats.f.logpdf(variances, df, p.df, scale=p.scale).sum() for p in (ours, theirs)]
    assert likelihoods[0] > likelihoods[1]


@pytest.mark.parametrize("method", ["auto", "normal"])
@pytest.mark.parametrize("n", [1500, 4000])
def test_each_rows_df_is_honoured(method, n):
    x, se, theta = simulate(n, 6, spread=10)
    df = np.where(np.arange(n) % 2, 3, 50)
    noisy_se = se * np.sqrt(np.random.default_rng(6).chisquare(df) / df)
    low, high = sw.shrink(x, noisy_se, df=df, method=method).interval()
    for few in (3, 50):
        assert np.mean(((low < theta) & (theta < high))[df == few]) == pytest.approx(0.95, abs=0.02)
    widths = np.diff(
        sw.shrink([9, 9, -8, 0], 1, df=[3, 50, 50, 3], method=method).interval(), axis=0
    )
    assert widths[0, 0] > 1.1 * widths[0, 1]


def test_heavy_tailed_noise_is_not_taken_for_signal():
    x, se, theta = simulate(1500, 7, spread=0)
    noisy_se = se * np.sqrt(np.random.default_rng(7).chisquare(3, 1500) / 3)
    fit = sw.shrink(x, noisy_se, df=3)
    assert error(fit, theta) < 0.02 * fit.loss.raw


def test_fitting_grouped_rates_on_representative_rows(monkeypatch):
    rng, groups = np.random.default_rng(8), np.arange(90_000) // 6
    n = np.ceil(rng.lognormal(5, 0.9, len(groups))).astype(int)
    logits = rng.normal(-3, 0.5, 15_000)[groups] + rng.normal(0, 0.3, len(groups))
    k = rng.binomial(n, 1 / (1 + np.exp(-logits)))
    fast = sw.shrink_rates(k, n, groups=groups)
    monkeypatch.setattr(training, "EXACT_ROWS", len(k))
    exact = sw.shrink_rates(k, n, groups=groups)
    assert np.max(np.abs(fast.estimate - exact.estimate) / exact.columns.se) < 0.01
