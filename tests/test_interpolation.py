"""A large table's rows against the same prior applied to a few of them, which is done in full."""

import numpy as np
import pytest
from scipy.special import expit
from support import simulate

import shrinkwise as sw
from shrinkwise.core.lookup import Lookup
from shrinkwise.methods import auto
from shrinkwise.methods.mixture import blend

ROWS, SOME = 52_000, slice(None, None, 40)


def table(kind):
    (x, se, theta), rng = simulate(ROWS, 5, 2, 0.5), np.random.default_rng(0)
    x[:160:40], se[160] = (40, -40, 1e3, np.nan), 0
    size, z = np.ceil(rng.lognormal(4, 0.5, ROWS) / (se + 0.1) ** 2), rng.normal(size=ROWS)
    hits = rng.binomial(size.astype(int), expit(theta / 5 + z / 3 - 3))
    return {
        "plain": (sw.shrink, {"x": x, "se": se}),
        "size": (sw.shrink, {"x": x + np.log(size) / 2, "se": se, "size": size}),
        "covariate": (sw.shrink, {"x": x + z, "se": se, "covariates": z}),
        "counts": (sw.shrink_counts, {"observed": hits, "exposure": size + z / 9}),
        "rates": (sw.shrink_rates, {"successes": hits, "trials": size}),
    }[kind]


@pytest.mark.parametrize("kind", ["plain", "size", "covariate", "counts", "rates"])
def test_the_whole_answer_is_within_its_bound(kind):
    verb, columns = table(kind)
    fit = verb(**columns)
    full = verb(**{name: values[SOME] for name, values in columns.items()}, method=fit.saved)
    assert fit.model.rule.table and not full.model.rule.table
    se = np.where(full.missing, full.sd, full.columns.se)
    fast, exact = (np.array([f.estimate, f.sd, *f.interval()]) for f in (fit, full))
    moved = np.abs(fast[:, SOME] - exact)
    assert np.all(moved <= 0.02 * se) and np.mean(moved <= 0.01 * se) > 0.999
    same_side = (fit.estimate[SOME] > fit.reference) == (full.estimate > fit.reference)
    assert np.abs(fit.lfsr[SOME] - full.lfsr)[same_side].max() < 2e-3
    assert fit.prob_above(0.1)[SOME] == pytest.approx(full.prob_above(0.1), abs=2e-3)
    part = fit.loss_of(np.arange(ROWS)[SOME], chosen=False)
    assert part.posterior == pytest.approx(full.loss.posterior, rel=2e-3)
    assert fit.prior_free_loss > 0


def test_a_lookup_leaves_a_jump_and_the_far_places_to_the_caller():
    def function(places):
        return np.sin(places[:1]) * places[1] + (places[0] > places[1])

    places = np.random.default_rng(0).normal(size=(2, 20_000))
    lookup = Lookup.of(function, places, 1e6, np.array([0.5, 0.5]), 1e-3)
    found = lookup.interpolate(places)
    assert np.nanmax(np.abs(found - function(places))) < 1.5e-3
    assert 0 < np.isnan(found).mean() < 0.05
    assert np.isnan(lookup.interpolate(np.array([[9.0, np.nan], [0, 0]]))).all()


@pytest.mark.parametrize(("apart", "slope"), [(1, 0.01), (1, 0.04), (20, 0.1)])
def test_the_best_lattice_of_a_large_table_is_as_good_as_the_blend(apart, slope, monkeypatch):
    rng = np.random.default_rng(2)
    se, size = np.exp(rng.normal(0, 0.5, (2, 50_000)))
    x = rng.normal(apart * rng.choice([-2, 0, 3], len(se)) + slope * np.log(size), se)
    best = sw.shrink(x, se, size=size)
    monkeypatch.setattr(blend, "FEW_ATOMS", 1000)
    monkeypatch.setattr(auto, "TABULATED_ROWS", 10**6)
    blended = sw.shrink(x, se, size=size)
    assert len(best.model.rule.priors) == 1
    assert np.mean(((best.estimate - blended.estimate) / se) ** 2) < 0.01**2
