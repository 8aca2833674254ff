"""Section 3: δ_u against δ_m for the inverse-power families."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from shrinkwise import theory
from shrinkwise.core.arrays import Floats, Mask
from shrinkwise.core.errors import InputError
from shrinkwise.theory.paper.claim import Claim, P, equality
from shrinkwise.theory.verdict import default_norms

EXAMPLE_4_B = 4.25


def unbiased_against_posterior(m: theory.RadialMarginal) -> theory.Dominance:
    return theory.dominance(m, m.unbiased, m.posterior)


def _coefficients(p: Any, b: Any) -> tuple[Any, Any, Any]:
    """A, B and C as printed in Example 1."""
    return (
        4 * (b + 1) * (b * b + 9 * b + 12),
        4 * (b + 1) * ((p + 4) * b + 4 * (p + 2)),
        p * ((p + 4) * b + 2 * (p + 2)),
    )


def _wins(label: str, statement: str, m: theory.RadialMarginal, sign: int) -> Claim:
    """Judged on the computed curves, not on the lemma that is being checked."""
    gap = unbiased_against_posterior(m).difference
    figure = f"R(δ_u) − R(δ_m) runs from {gap.min():.3g} to {gap.max():.3g} for {m!r}"
    return Claim(label, statement, (sign * gap > 0).all(), figure)


def section_3() -> Iterator[Claim]:
    yield from _example_1()
    yield _wins("Example 2", "δ_u dominates if p ≥ 2(b + 3)", theory.InversePowerPrior(P, 1, 2), -1)
    root, harmonic = theory.b0(P), (P - 2) / 2
    b = sympy.Symbol("b")
    big_a, big_b, big_c = _coefficients(P, b)
    roots = [float(root) for root in sympy.Poly(big_a - big_b + big_c).real_roots()]
    holds = roots[0] < 0 and np.allclose(roots[1:], [root, harmonic])
    figure = "the cubic's roots at p = 10 are " + ", ".join(f"{root:.4f}" for root in roots)
    yield Claim("Lemma 3.2", "A − B + C has the positive roots b₀ < (p − 2)/2", holds, figure)
    region = comment_5_map(P, [0.1, 0.3], [5])
    yield Claim(
        "Comment 5",
        "δ_u may still dominate for some a > 0 and b ≥ (p − 2)/2 (left open)",
        region.dominates.any(),
        "seen on a grid at b = 5: the largest difference is "
        f"{region.worst[0, 0]:+.2g} at a = 0.1, and {region.worst[0, 1]:+.2g} at a = 0.3",
    )
    for statement, power, sign in (
        ("δ_u dominates for b < b₀", 1, -1),
        ("δ_m dominates for b₀ < b < (p − 2)/2", 3, 1),
        ("δ_u dominates for b > (p − 2)/2", 5, -1),
    ):
        yield _wins("Example 3", statement, theory.InversePowerMarginal(P, 0, power), sign)
    yield from _example_4()


def _example_1() -> Iterator[Claim]:
    a, b, y = 1, 2, np.geomspace(0.01, 100, 30)
    x, z, symbol = np.sqrt(2 * y)[:, None] * np.eye(1, P), y / (y + a), sympy.Symbol("s")
    m = theory.RadialExpression(P, (symbol / 2 + a) ** -b)
    f = [(-1) ** k * float(sympy.rf(b, k)) * (y + a) ** -k for k in range(5)]
    laplacian = m.unbiased(x) - m.posterior(x)
    yield equality("(3.1), (3.3)", "Δm in terms of f", 2 * y * f[2] + P * f[1], laplacian)
    printed = P * (P + 2) * f[2] + 4 * (P + 2) * y * f[3] + 4 * y * y * f[4]
    yield equality("(3.2)", "Δ²m in terms of f", printed, m.bilaplacian(x))
    big_a, big_b, big_c = _coefficients(P, b)
    printed = -b * (y + a) ** -2 * (big_a * z * z - big_b * z + big_c)
    eta = theory.unbiased_minus_posterior_estimate(m, x)
    yield equality("Example 1", "η = −b(Az² − Bz + C)/(y + a)²", printed, eta)
    powers = np.geomspace(0.01, 100, 50)
    bounds = np.array([theory.lemma_3_1_bound(power) for power in powers])
    big_a, big_b, big_c = _coefficients(bounds, powers)
    holds = np.allclose(big_b**2, 4 * big_a * big_c) and (bounds <= 2 * (powers + 3)).all()
    figure = f"B² = 4AC at the bound, which is {theory.lemma_3_1_bound(b):.3f} for b = {b}"
    yield Claim("Lemma 3.1 (3.4)", "η ≤ 0 if p is at least the bound", holds, figure)
    printed = b / (y + a) * (2 * (b + 1) * z - P)
    yield equality("Comment 4 (3.5)", "Δm, which is ≤ 0 for b ≤ (p − 2)/2", printed, laplacian)


def _example_4() -> Iterator[Claim]:
    m = theory.InversePowerPrior(P, 0, EXAMPLE_4_B)
    verdict = unbiased_against_posterior(m)
    at_0, at_3 = theory.dominance(m, m.unbiased, m.posterior, norms=[0, 3]).difference
    crossings = " and ".join(f"{norm:.3f}" for norm in verdict.crossings)
    yield Claim(
        "Example 4, abstract",
        "δ_u dominates δ_m for the prior ‖θ‖^−2b with b > (p − 2)/2",
        verdict.winner == "first",
        f"at b = {m.b}, R(δ_u) − R(δ_m) is {at_0:+.3f} at ‖θ‖ = 0 and {at_3:+.3f} at 3; "
        f"the curves cross at {crossings}",
    )
    try:
        theory.ScaleMixture(P, lambda v: (P / 2 - 6 - 1) * np.log(v))
        exists, figure = True, "the integral for m converges at b = 6"
    except InputError:
        exists, figure = False, "the integral for m diverges at b = 6: it needs b < p/2"
    yield Claim("Example 4", "m exists for b < p", exists, figure)
    low, high = theory.maruyama_range(P)
    norms = default_norms(P)
    worst = max(theory.risk(theory.InversePowerPrior(P, 0, b), norms).max() for b in (low, high))
    figure = f"the risk is at most {worst:.4f} at b = {low:g} and {high:.4f}"
    yield Claim("Example 4", "φ is minimax in Maruyama's range", worst <= P, figure)


@dataclass(frozen=True)
class Comment5Map:
    """`worst[i, j]` is the largest R(δ_u) − R(δ_m) seen over ‖θ‖, at b[i] and a[j]."""

    p: int
    a: Floats
    b: Floats
    worst: Floats

    @property
    def dominates(self) -> Mask:
        return self.worst < 0


def comment_5_map(p: int = P, a: Any = None, b: Any = None) -> Comment5Map:
    """Where δ_u is seen to dominate δ_m for the marginal (s/2 + a)^−b."""
    a = np.geomspace(0.003, 3, 31) if a is None else np.asarray(a, dtype=float)
    b = (p - 2) * np.linspace(0.5, 1.25, 25) if b is None else np.asarray(b, dtype=float)
    norms = default_norms(p)[::3]

    def worst(m: theory.RadialMarginal) -> float:
        unbiased, posterior = (theory.loss_risk(m, d, norms) for d in (m.unbiased, m.posterior))
        return float(np.max(unbiased - posterior))

    values = [[worst(theory.InversePowerMarginal(p, one, power)) for one in a] for power in b]
    return Comment5Map(p, a, b, np.array(values))
