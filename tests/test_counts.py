"""Rates and Poisson counts: their accuracy, their loss, and tables that are hard for them."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.optimize import minimize
from scipy.special import expit, softmax
from support import data_file, data_frame, error, run

import shrinkwise as sw
from shrinkwise.engine import training

VERBS = pytest.mark.parametrize("verb", [sw.shrink_rates, sw.shrink_counts])


def drawn(verb, theta, size, rng):
    return rng.binomial(size, theta) if verb is sw.shrink_rates else rng.poisson(size * theta)


def covered(fit, theta):
    low, high = fit.interval()
    return np.mean((low <= theta) & (theta <= high))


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
    best = minimize(
        lambda logs: -stats.betabinom.logpmf(k, 50, *np.exp(logs)).sum(),
        np.log([30, 200]),
        method="Nelder-Mead",
    )
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=0.1)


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
        0.17, abs=0.007
    )


@VERBS
@pytest.mark.parametrize(
    ("atoms", "shares"),
    [([0.1, 0.5], [1, 1]), ([0.05, 0.3, 0.7], [2, 1, 1]), ([0, 0.2, 0.3, 0.4], [6, 1, 3, 2])],
)
def test_clusters_and_exact_zeros_come_near_the_true_rule(verb, atoms, shares):
    rng, shares = np.random.default_rng(1), np.divide(shares, sum(shares))
    theta, n = rng.choice(atoms, 3000, p=shares), rng.integers(5, 81, 3000)
    k = drawn(verb, theta, n, rng)
    law = (
        stats.binom(n[:, None], atoms)
        if verb is sw.shrink_rates
        else stats.poisson(np.outer(n, atoms))
    )
    true_rule = softmax(law.logpmf(k[:, None]) + np.log(shares), axis=1) @ atoms
    fit = verb(k, n)
    assert error(fit, theta) < 1.05 * np.sum((true_rule - theta) ** 2)
    assert covered(fit, theta) >= 0.93
    low, high = fit.loss.interval()
    assert low < error(fit, theta) < high < 1.8 * low
    assert ("exactly 0" in fit.prior.description) == (atoms[0] == 0)


def test_poisson_gamma_is_the_negative_binomial_fit():
    rng = np.random.default_rng(2)
    exposure = rng.uniform(1, 30, 2000)
    k = rng.poisson(exposure * rng.gamma(4, 0.3, 2000))

    def cost(logs):
        return -stats.nbinom.logpmf(k, np.exp(logs[0]), 1 / (1 + exposure / np.exp(logs[1]))).sum()

    best = optimize.minimize(cost, [1, 1], method="Nelder-Mead", tol=1e-9)
    fit, (a, b) = sw.shrink_counts(k, exposure, method="poisson-gamma"), np.exp(best.x)
    posterior = stats.gamma(a + k, scale=1 / (b + exposure))
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=0.01)
    assert_allclose([fit.estimate, fit.sd], [posterior.mean(), posterior.std()], rtol=0.005)
    assert_allclose(fit.interval(), posterior.interval(0.95), rtol=0.01)


@pytest.mark.parametrize(
    ("method", "grouped"), [("poisson-gamma", 0), ("auto", 0), ("npmle", 0), ("poisson-gamma", 1)]
)
@pytest.mark.parametrize("clustered", [False, True])
def test_the_unbiased_loss_is_hudsons_by_refitting(method, grouped, clustered):
    rng = np.random.default_rng(3)
    exposure, groups = rng.uniform(2, 12, 60), np.arange(60) // 6
    theta = rng.choice([0.4, 2.5], 60) if clustered else rng.gamma(6, 0.2, 60)
    k = rng.poisson(exposure * theta * np.exp(grouped * rng.normal(0, 0.6, 10))[groups])
    options = {"method": method, "groups": groups if grouped else None}
    fit = sw.shrink_counts(k, exposure, **options)
    earlier = [
        sw.shrink_counts(k - (np.arange(60) == i), exposure, **options).estimate[i] if k[i] else 0
        for i in range(60)
    ]
    hudson = np.sum(
        fit.estimate**2 - 2 * k * np.array(earlier) / exposure + k * (k - 1) / exposure**2
    )
    assert fit.loss.unbiased == pytest.approx(hudson, abs=0.03 * fit.loss.raw)


@VERBS
def test_a_saved_prior_that_no_longer_fits_has_an_honest_loss(verb):
    rng, n = np.random.default_rng(4), np.full(2000, 30)
    prior = verb(drawn(verb, rng.beta(40, 160, 2000), n, rng), n).saved
    theta = rng.beta(3, 6, 2000)
    fit = verb(drawn(verb, theta, n, rng), n, method=prior)
    low, high = fit.loss.interval(0.99)
    assert 5 * fit.loss.posterior < low < error(fit, theta) < high < 1.3 * low
    assert "disagree" in fit.notes[0]


@VERBS
@pytest.mark.parametrize("method", ["auto", None])
@pytest.mark.parametrize(("rows", "n"), [(10, 50), (1000, 100), (3, 10**6)])
@pytest.mark.parametrize("events", [0, 1])
def test_tables_with_hardly_any_events_allow_what_pooling_does(verb, method, rows, n, events):
    method = method or ("beta-binomial" if verb is sw.shrink_rates else "poisson-gamma")
    fit = verb([events] + [0] * (rows - 1), n, method=method)
    low, high = fit.interval()
    pooled = stats.gamma.ppf(0.975, events + 0.5) / (rows * n)
    assert ((low <= fit.estimate) & (fit.estimate < high)).all()
    assert 0.7 * pooled < high.min() <= np.median(high) < 10 * pooled


def test_all_successes_mirror_all_failures():
    none, every = sw.shrink_rates([0] * 10, 50), sw.shrink_rates([50] * 10, 50)
    assert_allclose(1 - np.array(every.interval())[::-1], none.interval(), atol=1e-7)


@pytest.mark.parametrize("method", ["auto", "beta-binomial"])
def test_questions_are_put_to_the_whole_mixture(method):
    rng = np.random.default_rng(5)
    k = [*rng.binomial(1000, rng.normal(0.02, 0.002, 300)), 900, 700, 1]
    fit = sw.shrink_rates(k, [1000] * 302 + [2], method=method)
    assert fit.prob_above(0.01)[-1] > 0.999
    assert_allclose(fit.estimate[-3:-1], [0.9, 0.7], atol=0.01)
    assert fit.draws(4000)[:, -1].min() > 0.001


@VERBS
@pytest.mark.parametrize("n", [10**8, 10**12])
def test_one_true_rate_with_huge_counts(verb, n):
    rng, hits = np.random.default_rng(6), 0
    for _ in range(10):
        fit = verb(drawn(verb, np.full(200, 0.1), n, rng), n)
        hits += fit.loss.interval()[0] <= error(fit, 0.1) <= fit.loss.interval()[1]
    assert hits >= 9
    assert error(fit, 0.1) < 0.1 * fit.loss.raw
    assert covered(fit, 0.1) > 0.95


def test_huge_counts_have_the_normal_interval():
    fit = sw.shrink_rates([10**11, 3 * 10**11, 6 * 10**11], 10**12)
    assert_allclose(
        np.subtract(fit.interval(), fit.estimate) / fit.sd, [[-1.96] * 3, [1.96] * 3], atol=1e-3
    )


@VERBS
def test_the_loss_range_covers_with_context(verb):
    rng, groups = np.random.default_rng(7), np.arange(120) // 4
    z, n = rng.normal(size=120), rng.integers(10, 200, 120)
    theta = expit(-3 + 0.4 * z + rng.normal(0, 0.5, 30)[groups] + rng.normal(0, 0.25, 120))
    fits = [verb(drawn(verb, theta, n, rng), n, covariates=z, groups=groups) for _ in range(40)]
    loss, (low, high) = (
        [error(f, theta) for f in fits],
        np.array([f.loss.interval() for f in fits]).T,
    )
    assert np.sum((low <= loss) & (loss <= high)) >= 37
    assert np.mean(high - low) < 3 * np.mean(loss)
    assert np.mean([covered(fit, theta) for fit in fits]) > 0.93


@VERBS
@pytest.mark.parametrize("grouped", [False, True])
def test_cells_move_no_row_by_much(verb, grouped, monkeypatch):
    rng, groups = np.random.default_rng(8), np.arange(30_000) // 6
    n = np.ceil(rng.lognormal(5, 0.9, len(groups))).astype(int)
    theta = expit(rng.normal(-3, 0.4, 5000)[groups] + rng.normal(0, 0.3, len(groups)))
    k, options = drawn(verb, theta, n, rng), {"groups": groups if grouped else None}
    fast = verb(k, n, **options)
    monkeypatch.setattr(training, "EXACT_ROWS", len(k))
    exact = verb(k, n, **options)
    assert np.max(np.abs(fast.estimate - exact.estimate) / exact.columns.se) < 0.01


@VERBS
def test_compare_and_check_tell_priors_apart(verb):
    rng = np.random.default_rng(9)
    theta, n = rng.choice([0.1, 0.6], 1500), rng.integers(8, 60, 1500)
    k, simple = (
        drawn(verb, theta, n, rng),
        "beta-binomial" if verb is sw.shrink_rates else "poisson-gamma",
    )
    fits = verb(k, n), verb(k, n, method=simple)
    comparison = sw.compare(*fits)
    assert comparison.winner == "first"
    assert (
        comparison.interval()[0]
        < error(fits[0], theta) - error(fits[1], theta)
        < comparison.interval()[1]
    )
    check = sw.check_rates if verb is sw.shrink_rates else sw.check_counts
    for second in ((), (drawn(verb, theta, n, rng), n)):
        auto, other = check(k, n, *second, methods=["auto", simple]).scores
        assert auto.agrees
        assert other.agrees
        assert auto.over_raw < 0.8 * other.over_raw
    with pytest.raises(sw.InputError, match="same estimates"):
        sw.compare(fits[0], sw.shrink(k / n, 0.1))


def test_per_scales_the_answer_and_is_saved():
    k, years = [3, 0, 12, 5, 40], [900.5, 120, 2100, 2000, 5300]
    plain, fit = sw.shrink_counts(k, years), sw.shrink_counts(k, years, per=1000)
    assert_allclose(
        [fit.estimate, *fit.interval()], 1000 * np.array([plain.estimate, *plain.interval()])
    )
    assert fit.loss.estimate == pytest.approx(1e6 * plain.loss.estimate)
    assert_allclose(sw.shrink_counts(k, years, method=fit.saved).estimate, fit.estimate)
    with pytest.raises(sw.InputError, match="per 1000"):
        sw.shrink_counts(k, years, method=fit.saved, per=100)


def test_a_covariate_of_counts_has_the_poisson_regressions_coefficients():
    rng = np.random.default_rng(10)
    z, exposure = rng.normal(2, 1, 5000), rng.uniform(1e3, 1e4, 5000)
    k = rng.poisson(exposure * np.exp(-7 + 0.5 * z) * rng.gamma(20, 0.05, 5000))
    fit = sw.shrink_counts(k, exposure, covariates={"z": z}, per=1000)
    assert_allclose(list(fit.prior.coefficients.values()), [-7 + np.log(1000), 0.5], atol=0.02)


@pytest.mark.parametrize(
    ("k", "exposure", "options", "message"),
    [
        ([1, 2.5], 1, {}, "'observed' is not a count in row 2"),
        ([1, 2], [1, -1], {}, "'exposure' is no exposure in row 2"),
        ([1, 2], [np.inf, 1], {}, "'exposure' is no exposure in row 1"),
        ([1, 2], [0, 1], {}, "is 0 although events were observed in row 1"),
        ([None, 0], [1, 0], {}, "No row has both"),
        ([1, 2], 1, {"per": 0}, "`per` must be"),
        ([1, 2], 1, {"method": "normal"}, "Choose from auto, poisson-gamma, npmle"),
    ],
)
def test_bad_poisson_counts_are_named(k, exposure, options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.shrink_counts(k, exposure, **options)


def test_an_outlier_stops_only_the_named_prior_from_shrinking():
    rng = np.random.default_rng(11)
    theta = rng.gamma(50, 0.02, 200)
    k = rng.poisson(10 * theta)
    fit, named = (sw.shrink_counts([*k, 10**6], 10, method=m) for m in ("auto", "poisson-gamma"))
    assert np.sum((fit.estimate[:-1] - theta) ** 2) < 1.05 * error(sw.shrink_counts(k, 10), theta)
    assert fit.estimate[-1] == pytest.approx(1e5, abs=fit.sd[-1])
    assert "outliers inflate" in named.notes[0]


def test_sudden_infant_deaths():
    counties = data_frame("nc_sids")
    (k, e), (later, later_e) = (
        (deaths, births * deaths.sum() / births.sum())
        for deaths, births in (counties[f"deaths{y}", f"births{y}"].to_numpy().T for y in (74, 79))
    )
    check = sw.check_counts(
        k, e, later, later_e, weights=later_e, methods=["auto", "poisson-gamma"]
    )
    assert max(score.over_raw for score in check.scores) <= 0.315


def test_melanoma_from_the_command_line(capsys, tmp_path):
    columns = data_file("melanoma_eu"), "--observed", "deaths", "--exposure", "expected"
    prior, page = tmp_path / "prior.json", tmp_path / "r.html"
    options = "--groups", "region", "--per", 100, "--save", prior, "--report", page
    assert not run(capsys, "shrink", *columns, *options, "-o", tmp_path / "a.csv")[2]
    assert not run(capsys, "apply", prior, columns[0], "-o", tmp_path / "b.csv")[2]
    fit = sw.shrink_counts("deaths", "expected", data=data_frame("melanoma_eu"), groups="region")
    for name in "ab":
        assert_allclose(
            pl.read_csv(tmp_path / f"{name}.csv")["shrunk"], 100 * fit.estimate, rtol=1e-6
        )
    assert "78 groups" in page.read_text()
    (score,) = json.loads(run(capsys, "check", *columns, "--groups", "region", "--json")[1])[
        "scores"
    ]
    assert score["lower"] < score["measured"] < score["upper"]
