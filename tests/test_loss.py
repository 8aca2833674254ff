"""The loss report in simulation, with θ fixed."""

import numpy as np
import polars as pl
import pytest
from support import data_frame, error, simulate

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


@pytest.mark.parametrize("nulls", [0, 0.8])
def test_autos_range_covers_and_is_no_wider_than_sures(nulls):
    _, se, theta = simulate(300, 8, 2, nulls)
    rng = np.random.default_rng(8)
    fits = [sw.shrink(rng.normal(theta, se), se) for _ in range(100)]
    parts = {
        "all": se > 0,
        "precise": se < np.quantile(se, 0.25),
        "high": theta > np.quantile(theta, 0.9),
    }
    for name, rows in parts.items():
        loss = np.array([np.sum((fit.estimate - theta)[rows] ** 2) for fit in fits])
        reports = [fit.loss_of(rows) for fit in fits]
        low, high = np.array([report.interval() for report in reports]).T
        miss = np.array([report.unbiased for report in reports]) - loss
        assert np.mean((low <= loss) & (loss <= high)) >= 0.92, name
        assert np.mean(high - low) < (1.1 if name == "all" else 1.6) * 3.92 * np.sqrt(
            np.mean(miss**2)
        )


def test_the_winners_loss_covers_over_draws_of_theta():
    records = []
    for seed in range(80):
        x, se, theta = simulate(400, seed, 2, 0.6)
        fit = sw.shrink(x, se)
        for rows in (fit.top(40), x > np.quantile(x, 0.9)):
            loss = fit.loss_of(rows)
            records.append(
                [np.sum((fit.estimate - theta)[rows] ** 2), loss.estimate, *loss.interval()]
            )
    true, estimate, low, high = np.array(records).T
    assert np.mean((low <= true) & (true <= high)) >= 0.93
    assert estimate.mean() == pytest.approx(true.mean(), rel=0.1)
    assert np.mean(high - low) < 1.6 * 3.92 * np.std(estimate - true)


@pytest.mark.parametrize("kind", ["plain", "groups", "cov", "counts"])
def test_parts_add_up_and_stay_below_the_whole(kind):
    rng = np.random.default_rng(9)
    se, weights = np.exp(rng.normal(0, 1.2, 200)), rng.uniform(0, 2, 200)
    x, half = rng.normal(rng.normal(size=200), se), rng.random(200) < 0.5
    options = {"groups": np.arange(200) // 5} if kind == "groups" else {}
    if kind == "cov":
        options["cov"] = np.outer(se, se) * (0.2 + 0.8 * np.eye(200))
    fit = sw.shrink(x, se, weights=weights, **options)
    if kind == "counts":
        fit = sw.shrink_counts(rng.poisson(rng.gamma(4, 1, 200) * np.ceil(se**-2)), np.ceil(se**-2))
    parts = fit.loss_of(half), fit.loss_of(np.flatnonzero(~half))
    for name in ("unbiased", "posterior", "raw"):
        assert sum(getattr(part, name) for part in parts) == pytest.approx(getattr(fit.loss, name))
    for part in (
        *parts,
        fit.loss_of(se < 1),
        fit.loss_of([3]),
        *(b.loss for b in fit.summary.bands),
    ):
        assert part.estimate <= fit.loss.estimate
        assert np.less_equal(part.interval(0.8), fit.loss.interval(0.8)).all()
    assert fit.loss_of(range(200)) == fit.loss
    assert fit.loss_of([]).interval() == (0, 0)


@pytest.mark.parametrize(
    ("name", "columns", "options"),
    [
        ("woba_2022", ("estimate", "se"), {"size": "pa"}),
        ("chetty_hendren_cz", ("theta25", "se25"), {}),
    ],
)
def test_a_few_noisy_rows_do_not_drown_the_rest(name, columns, options):
    fit = sw.shrink(*columns, data=data_frame(name), **options)
    figures = fit.summary.to_dict()
    assert fit.loss.interval()[0] > 0
    assert figures["typical_raw_error"] == pytest.approx(np.nanmedian(fit.columns.se), rel=0.25)
    assert sum(band["rows"] for band in figures["bands"]) == np.sum(~fit.missing)
    precise = figures["bands"][0]["loss"]
    assert 0.1 < precise["lower"] / precise["raw"] < precise["upper"] / precise["raw"] < 0.65


def test_the_loss_of_a_part_streams():
    x, se, _ = simulate(5000, 10)
    frame = pl.DataFrame({"x": x, "se": se, "kept": (np.arange(5000) % 3 == 0)})
    lazy, fit = (sw.shrink("x", "se", data=data) for data in (frame.lazy(), frame))
    assert lazy.loss_of("kept").to_dict() == pytest.approx(fit.loss_of("kept").to_dict())
    with pytest.raises(sw.InputError, match="not true or false"):
        lazy.loss_of("x")
