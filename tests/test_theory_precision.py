"""Against 40-digit arithmetic, by routes that share no code with the package."""

import mpmath as mp
import numpy as np
import pytest
import sympy

from shrinkwise import theory


@pytest.fixture(autouse=True)
def forty_digits():
    with mp.workdps(40):
        yield


def ratios(m, s):
    """f⁽ᵏ⁾/f for k = 1 to 4, where m = f(s/2)."""
    y, a, b, c = mp.mpf(s) / 2, mp.mpf(m.a), mp.mpf(m.b), mp.mpf(m.p) / 2
    if isinstance(m, theory.InversePowerMarginal):
        return [mp.rf(b, k) * (-1 / (y + a)) ** k for k in range(1, 5)]
    if m.p < 100 and a == 0:
        f = [(-1) ** k * mp.rf(b, k) / mp.rf(c, k) * mp.hyp1f1(b + k, c + k, -y) for k in range(5)]
        return [value / f[0] for value in f[1:]]

    # The trapezoid rule in t = log v, outward from the peak.
    def log_term(t):
        u = 1 / (1 + mp.exp(t))
        return (c - b) * t - a * mp.exp(-t) + c * mp.log(u) - y * u, u

    peak = mp.mpf(-30)
    for step in 2.0 ** np.arange(5, -12, -1):
        peak = max((peak + j * step for j in range(-2, 3)), key=lambda t: log_term(t)[0])
    top = log_term(peak)[0]
    step = min(1 / mp.sqrt(-mp.diff(lambda t: log_term(t)[0], peak, 2)) / 4, mp.mpf(0.1))
    f = [0] * 5
    for j, direction in ((0, 1), (-1, -1)):
        while (term := log_term(peak + j * step))[0] > top - 80:
            weight = mp.exp(term[0] - top)
            f = [total + weight * (-term[1]) ** k for k, total in enumerate(f)]
            j += direction
    return [value / f[0] for value in f[1:]]


def rule(m, s):
    """(factor, δ_u, δ_m, Δ²m/m), from (3.1) and (3.2)."""
    p, s, (f1, f2, f3, f4) = m.p, mp.mpf(s), ratios(m, s)
    laplacian = s * f2 + p * f1
    posterior = p + laplacian - s * f1**2
    bilaplacian = p * (p + 2) * f2 + 2 * (p + 2) * s * f3 + s * s * f4
    return 1 + f1, posterior + laplacian, posterior, bilaplacian


def densities(p, norm, s):
    """Of the noncentral χ² with p, p + 2 and p + 4 degrees of freedom, as Poisson mixtures."""
    half, z = mp.mpf(p) / 2, mp.mpf(norm) ** 2 * s / 4
    start = int((mp.sqrt(half**2 + 4 * z) - half) / 2)
    log_top = (half - 1) * mp.log(s / 2) - (s + mp.mpf(norm) ** 2) / 2 - mp.loggamma(half + start)
    log_top += (start * mp.log(z) if start else 0) - mp.loggamma(start + 1)
    # The sums are long, so they run in fixed point.
    one, sums = 1 << 200, [0, 0, 0]
    z4 = int(4 * z * one)
    for j, direction in ((start, 1), (start, -1)):
        term = one
        while term > one >> 110:
            if direction == 1 or j < start:
                first = term // (p + 2 * j)
                sums = [sums[0] + term, sums[1] + first, sums[2] + first // (p + 2 * j + 2)]
            if direction == 1:
                term = term * z4 // (2 * (j + 1) * (p + 2 * j) * one)
            else:
                term = term * one * 2 * j * (p + 2 * j - 2) // z4 if j else 0
            j += direction
    return [mp.exp(log_top) * total * s**k / one / 2 for k, total in enumerate(sums)]


def risks(m, norm):
    """(risk, loss risk of δ_u, of δ_m), from E[X·θ f] = λE_{p+2}f and its square's analogue."""
    lam, typical = mp.mpf(norm) ** 2, mp.sqrt(norm**2 + m.p)
    if typical > 14:
        nodes = [(typical + mp.mpf(j) / 2, mp.mpf(0.5)) for j in range(-24, 25)]
    else:
        nodes = [(r := mp.exp(t - mp.exp(-t)), r * (1 + mp.exp(-t)) / 25)
                 for t in (mp.mpf(j) / 25 for j in range(-100, 80))]  # fmt: skip
    totals = np.zeros(3, dtype=object)
    for r, step in nodes:
        s = r * r
        (h, *deltas, _), (f0, f2, f4) = rule(m, s), densities(m.p, norm, s)
        terms = [(h * h * s + lam) * f0 - 2 * h * lam * f2]
        for gap in (delta - h * h * s - lam for delta in deltas):
            terms.append(gap**2 * f0 + 4 * h * lam * ((gap + h) * f2 + h * lam * f4))
        totals += np.array(terms) * 2 * r * step
    return totals.astype(float)


@pytest.mark.parametrize("norm", [0, 3, 1000])
@pytest.mark.parametrize(
    "m",
    [
        theory.JamesStein(5),
        theory.InversePowerMarginal(3, 0.01, 0.5),
        theory.InversePowerPrior(10, 0, 4.25),
        theory.InversePowerPrior(1000, 2, 300),
        theory.JamesStein(10**6),
        theory.InversePowerMarginal(10**6, 3, 2e5),
        theory.HarmonicPrior(10**6),
    ],
    ids=repr,
)
def test_quadrature(m, norm):
    ours = [
        theory.risk(m, norm),
        *(theory.loss_risk(m, d, norm) for d in (m.unbiased, m.posterior)),
    ]
    assert ours == pytest.approx(risks(m, norm), rel=1e-8)


@pytest.mark.parametrize(
    "m",
    [
        theory.InversePowerPrior(3, 0, 0.02),
        theory.InversePowerPrior(3, 0, 1.49),
        theory.InversePowerPrior(10, 1e-4, 7),
        theory.InversePowerPrior(10**6, 1, 2),
        theory.InversePowerPrior(10**6, 0, 499_999.25),
        theory.InversePowerMarginal(10**6, 1, 499_999),
    ],
    ids=repr,
)
def test_marginals_from_zero_to_far_out(m):
    for norm in (0, 1e-6, 1, m.p**0.5, 1.1 * m.p**0.5, 1e4, 1e8):
        x = norm * np.eye(1, m.p)[0]
        ours = m.factor(x), m.unbiased(x), m.posterior(x), m.bilaplacian(x)
        assert ours == pytest.approx([float(v) for v in rule(m, x @ x)], rel=2e-7, abs=1e-40)


def test_a_users_expression_survives_cancellation_and_overflow():
    s = sympy.Symbol("s")
    own, known = theory.RadialExpression(4, (1 - sympy.exp(-s / 2)) / s), theory.HarmonicPrior(4)
    x = np.array([0, 1e-9, 1e-3, 1, 5, 50, 1e8])[:, None] * np.eye(1, 4)
    for name in ("estimate", "unbiased", "posterior", "bilaplacian"):
        assert getattr(own, name)(x) == pytest.approx(getattr(known, name)(x), rel=1e-9, abs=1e-12)
