import json
from functools import partial

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from support import ROOT, simulate, sure_by_differences

import shrinkwise as sw
from shrinkwise import theory
from shrinkwise.cli.risk_commands import FAMILIES

REFERENCE = json.loads((ROOT / "tests/reference/theory.json").read_text())
NORMS = [0, 1, 2, 3, 5, 8, 15]
s = sympy.Symbol("s")


@pytest.mark.parametrize("case", REFERENCE["cases"], ids=lambda case: case["family"])
def test_reference_values(case):
    m = FAMILIES[case["family"]](**{key: case[key] for key in "pab" if key in case})
    x = np.sqrt(case["squared_norm_x"])[:, None] * np.full(m.p, m.p**-0.5)
    assert_allclose(m.estimate(x), np.array(case["factor"])[:, None] * x, rtol=1e-8)
    assert_allclose(theory.risk(m, NORMS), case["risk"], rtol=1e-8)
    for name in ("unbiased", "posterior"):
        delta = getattr(m, name)
        assert_allclose(delta(x), case[name], rtol=1e-8)
        assert delta(x[1]) == pytest.approx(case[name][1])
        assert_allclose(theory.loss_risk(m, delta, NORMS), case[f"loss_risk_{name}"], rtol=1e-8)
        if not m.kinks:
            identity = theory.expectation(partial(theory.loss_risk_estimate, m, delta), m.p, NORMS)
            assert_allclose(identity, case[f"loss_risk_{name}"], rtol=1e-7)


@settings(max_examples=12)
@given(
    family=st.sampled_from([theory.InversePowerMarginal, theory.InversePowerPrior]),
    p=st.integers(9, 40),
    a=st.just(0) | st.floats(0.01, 5),
    share=st.floats(0.05, 0.95),
    norm=st.floats(0, 10),
)
def test_quadrature_identity_and_simulation_agree(family, p, a, share, norm):
    m = family(p, a, share * p / 2)
    delta = m.posterior + theory.Radial(lambda s: 3 / (s + 1))
    exact = theory.loss_risk(m, delta, norm)
    identity = theory.expectation(partial(theory.loss_risk_estimate, m, delta), p, norm)
    drawn = theory.simulate(m, norm * np.eye(p)[0], delta, draws=20_000)
    assert identity == pytest.approx(exact, rel=1e-5)
    assert drawn.loss_risk == pytest.approx(exact, abs=4.5 * drawn.loss_risk_se)
    assert drawn.risk == pytest.approx(theory.risk(m, norm), abs=4.5 * drawn.risk_se)


@pytest.mark.parametrize("edge", [0.3, 4.0001, 11.3])
def test_a_jump_is_found_without_being_declared(edge):
    def mass(freedom):
        return stats.ncx2.cdf(edge, freedom, 4)

    step = theory.expectation(lambda x: float(x @ x < edge), 6, 2)
    assert step == pytest.approx(mass(6), rel=1e-8)


def test_a_kink_agrees_with_simulation():
    m = theory.JamesStein(10)

    def clipped(x):
        return np.maximum(m.unbiased(x), 0)

    drawn = theory.simulate(m, np.full(10, 0.5), clipped)
    exact = theory.loss_risk(m, clipped, np.sqrt(2.5))
    assert drawn.loss_risk == pytest.approx(exact, abs=4 * drawn.loss_risk_se)


@pytest.mark.parametrize(
    ("m", "delta", "reason"),
    [
        (theory.JamesStein(4), 4, "needs p > 4"),
        (theory.Flat(6), 1 / s**2, "needs p > 8"),
        (theory.Flat(6), 1 / (s - 3), "pole|not finite"),
        (theory.Flat(6), sympy.exp(s / 3), "grows too fast"),
    ],
)
def test_an_infinite_risk_comes_with_its_reason(m, delta, reason):
    with pytest.warns(theory.InfiniteRiskWarning, match=reason):
        assert np.isinf(theory.loss_risk(m, delta, [0, 3])).all()


def test_a_barely_finite_integral():
    exact = 2**-1.45 * sympy.gamma(0.05) / sympy.gamma(1.5)
    assert theory.expectation(s**-1.45, 3, 0) == pytest.approx(float(exact), rel=1e-8)


@pytest.mark.parametrize(
    "make",
    [
        lambda: theory.InversePowerPrior(10, 0, 5),
        lambda: theory.StrawdermanPrior(10, 6),
        lambda: theory.ScaleMixture(10, lambda v: -np.log(v)),
        lambda: theory.ScaleMixture(10, lambda v: 4 * np.log1p(v)),
    ],
)
def test_a_prior_with_no_marginal_is_refused(make):
    with pytest.raises(sw.InputError, match="no marginal"):
        make()


@pytest.mark.parametrize(
    ("own", "known"),
    [
        (theory.ScaleMixture(6, lambda v: -1.5 * np.log1p(v)), theory.StrawdermanPrior(6)),
        (theory.ScaleMixture(6, np.zeros_like, (2, 2 + 1e-9)), theory.NormalPrior(6, 2)),
        (theory.DiscreteScaleMixture(6, [2, 5], [1, 0]), theory.NormalPrior(6, 2)),
        (theory.RadialExpression(6, (s / 2 + 1) ** -1.5), theory.InversePowerMarginal(6, 1, 1.5)),
    ],
    ids=lambda m: type(m).__name__,
)
def test_users_marginals_match_built_in_ones(own, known):
    x = np.array([0, 0.5, 2, 30])[:, None] * np.ones(6)
    for name in ("estimate", "unbiased", "posterior", "bilaplacian"):
        assert_allclose(getattr(own, name)(x), getattr(known, name)(x), rtol=1e-7)
    assert np.ptp(own.log_marginal(x[:, 0]) - known.log_marginal(x[:, 0])) < 1e-7
    assert_allclose(theory.risk(own, NORMS), theory.risk(known, NORMS), rtol=1e-7)


def elliptical():
    x = sympy.symbols("x:5")
    return theory.GeneralMarginal(1 / (2 + sum((i + 1) * v**2 for i, v in enumerate(x))), x)


def test_a_marginal_that_is_not_radial():
    m, theta = elliptical(), np.array([1.0, 0, -1, 0.5, 0])
    x = np.random.default_rng(1).normal(theta, size=(40_000, 5))
    for delta in (m.unbiased, m.posterior, lambda x: 4 + np.sin(x[..., 0])):
        drawn = theory.simulate(m, theta, delta)
        identity = theory.loss_risk_estimate(m, delta, x)
        noise = np.hypot(drawn.loss_risk_se, identity.std() / 200)
        assert identity.mean() == pytest.approx(drawn.loss_risk, abs=4 * noise)
    with pytest.raises(sw.InputError, match="simulate"):
        theory.risk(m, [0])
    with pytest.raises(sw.InputError, match="simulate"):
        theory.loss_risk(theory.Flat(5), m.unbiased, [0])


@pytest.mark.parametrize(
    "m",
    [theory.JamesStein(5), theory.StrawdermanPrior(5), theory.Flat(5), elliptical(),
     theory.RadialExpression(5, sympy.exp(-(s**2) / 900))],
    ids=lambda m: type(m).__name__,
)  # fmt: skip
def test_shrink_takes_any_marginal(m):
    z, se, _ = simulate(5)
    fit = sw.shrink([np.nan, *(2 * z)], 2, method=m)
    assert_allclose(fit.estimate[1:], 2 * m.estimate(z))
    assert fit.loss.unbiased == pytest.approx(4 * m.unbiased(z))
    assert fit.loss.posterior == pytest.approx(4 * m.posterior(z))
    expected = sure_by_differences(lambda x: sw.shrink(x, se, method=m).estimate, z, se)
    assert sw.shrink(z, se, method=m).loss.unbiased == pytest.approx(expected, abs=1e-5)
    with pytest.raises(sw.InputError, match="p = 5"):
        sw.shrink(np.arange(9), 1, method=m)


def test_harmonic_by_name():
    x = simulate(12)[0]
    fit = sw.shrink(x, 1, method="harmonic", center=0)
    assert_allclose(fit.estimate, theory.HarmonicPrior(12).estimate(x))


def test_text_is_never_parsed():
    with pytest.raises(sw.InputError, match="Text is not parsed"):
        theory.RadialExpression(5, "1/s")
