"""Each likelihood's formulas against SciPy, mpmath and finite differences."""

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from shrinkwise.core.rate_laws import BetaMixture, GammaMixture
from shrinkwise.likelihoods.binomial import Binomial
from shrinkwise.likelihoods.gaussian import Gaussian
from shrinkwise.likelihoods.interface import CERTAIN
from shrinkwise.likelihoods.poisson import Poisson
from shrinkwise.likelihoods.student import Student
from shrinkwise.methods.mixture.components import Family
from shrinkwise.methods.mixture.terms import Term, coefficients
from shrinkwise.rows.columns import Columns

K, N = np.array([0.0, 1, 3, 40, 7, 900]), np.array([5.0, 1, 20, 90, 7, 4000])
FAMILY = Family.untied([-1.0, 0.3, 1.2], np.array([0.05, 0.6, 1.5]), np.ones(3), 0)
MASS = np.array([0.3, 0.5, 0.2])


def update(likelihood, values, family=FAMILY, mass=MASS, k=K, n=N):
    if likelihood.link_name:
        block = likelihood.standardise(likelihood.columns(k, n))
    else:
        block = likelihood.standardise(Columns(k / n, n**-0.5, df=np.full(len(k), 5.0)))
    return likelihood.update(block, family.at(values, block, mass))


def log_marginal(at):
    return np.log(at.density.sum(axis=0)) + at.log_scale


def test_marginals_are_scipys():
    mean, variance = -0.5 + FAMILY.means[:, None], FAMILY.variances[:, None]
    beta = stats.betabinom.pmf(K, N, 1 / (variance * expit(-mean)), 1 / (variance * expit(mean)))
    gamma = stats.nbinom.pmf(K, 1 / variance, 1 / (1 + N * variance * np.exp(mean)))
    for likelihood, expected in ((Binomial(), beta), (Poisson(), gamma)):
        assert_allclose(
            log_marginal(update(likelihood, coefficients(-0.5))), np.log(MASS @ expected)
        )


@pytest.mark.parametrize("sd", [1e-7, 1e-5, 1])
def test_marginals_of_huge_counts_do_not_cancel(sd):
    k, n, one = 100_000_400_000, 10**12, Family.untied([0.0], np.ones(1), np.ones(1), 0)
    values, rows = (
        coefficients(np.log(1 / 9), np.log(sd)),
        (np.array([k * 1.0]), np.array([n * 1.0])),
    )
    at = update(Binomial(), values, one, np.ones(1), *rows)
    with mpmath.workdps(50):
        a, b = mpmath.mpf(at.a.item()), mpmath.mpf(at.b.item())
        exact = mpmath.log(
            mpmath.binomial(n, k) * mpmath.beta(a + k, b + n - k) / mpmath.beta(a, b)
        )
    assert log_marginal(at)[0] == pytest.approx(float(exact), abs=1e-8)


@pytest.mark.parametrize("likelihood", [Gaussian(), Student(nodes=3), Binomial(), Poisson()])
def test_derivatives_and_responses_against_finite_differences(likelihood):
    values, steps = coefficients(-0.5, -0.3), 1e-4 * np.eye(len(Term))[[Term.CENTER, Term.SPREAD]]

    def first(values):
        at = update(likelihood, values)
        share = at.density / at.density.sum(axis=0)
        return np.array([(share * score).sum(axis=0) for score in at.derivatives(share, True)[0]])

    def slopes(function):
        return (
            np.array([function(values + step) - function(values - step) for step in steps]) / 2e-4
        )

    at = update(likelihood, values)
    share = at.density / at.density.sum(axis=0)
    (scores, bends), mean = at.derivatives(share, True), first(values)
    assert_allclose(mean, slopes(lambda v: log_marginal(update(likelihood, v))), rtol=1e-5)
    for i, j in ((0, 0), (0, 1), (1, 1)):
        second = bends[i + j] + (share * scores[i] * scores[j]).sum(axis=0) - mean[i] * mean[j]
        assert_allclose(second, slopes(first)[i, j], rtol=1e-4, atol=1e-6)
    if not isinstance(likelihood, Student):  # Its responses take the noise at its mean.
        response = at.respond(2)
        moved = slopes(lambda v: update(likelihood, v).respond(0).posterior.shift)
        assert_allclose(response.scale * np.array(response.by_place), moved, rtol=1e-5, atol=1e-8)
        widened = slopes(lambda v: update(likelihood, v).respond(0).posterior.variance)
        assert_allclose(response.variance_by_place, widened, rtol=1e-4, atol=1e-10)


@pytest.mark.parametrize("likelihood", [Binomial(), Poisson()])
def test_posterior_moments_against_draws(likelihood):
    at = update(likelihood, coefficients(-0.5))
    posterior = at.respond(0).posterior
    draws = at.law(0.0, CERTAIN, True).draw(400_000, np.random.default_rng(0))
    errors = (draws - (K / N + posterior.shift)) ** 2
    assert_allclose(errors.mean(axis=0), posterior.variance, rtol=0.02)
    assert_allclose(errors.var(axis=0), posterior.square_variance, rtol=0.08)


@given(seed=st.integers(0, 999), p=st.floats(0.005, 0.995), beta=st.booleans())
def test_mixtures_of_rates_against_scipy(seed, p, beta):
    rng = np.random.default_rng(seed)
    weights, (a, b) = rng.dirichlet([0.5] * 3, 50).T, np.exp(rng.uniform(-1, 9, (2, 3, 50)))
    parts = stats.beta(a[1:], b[1:]) if beta else stats.gamma(a[1:], scale=1 / b[1:])
    a[0] = 0
    law = (BetaMixture if beta else GammaMixture)(weights, a, b, np.zeros((2, 50)))
    value = law.quantile(p)
    exact = weights[0] + (weights[1:] * parts.cdf(value)).sum(axis=0)
    assert_allclose(exact, np.maximum(p, weights[0]), atol=6e-4)
    assert_allclose(law.at_most(value), exact, atol=6e-4)
    assert_allclose(law.at_least(value), np.where(value > 0, 1 - exact, 1), atol=6e-4)
