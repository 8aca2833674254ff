"""Sections 1 and 2 and the appendix: each identity against a route that does not use it."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import sympy
from scipy import integrate, stats

from shrinkwise import theory
from shrinkwise.theory import symbolic
from shrinkwise.theory.paper.claim import NORMS, Claim, P, equality
from shrinkwise.theory.symbolic import s


def sections_1_and_2() -> Iterator[Claim]:
    m = theory.InversePowerPrior(P, a=1, b=2)
    x = np.full(P, 1.0)
    factor, posterior_loss = _posterior_by_integration(m, x)
    yield equality("(1.3)", "x + ∇m/m is the posterior mean", m.factor(x), factor)
    unbiased = theory.expectation(m.unbiased, P, NORMS)
    yield equality("(1.4), (1.5)", "δ_u is unbiased for the risk", unbiased, theory.risk(m, NORMS))
    yield equality("(1.6)", "δ_m is the posterior expected loss", m.posterior(x), posterior_loss)

    def mean(estimate: Callable[..., Any], *arguments: Any) -> Any:
        return theory.expectation(partial(estimate, m, *arguments), P, NORMS)

    def change(new: Any, old: Any) -> Any:
        return theory.loss_risk(m, new, NORMS) - theory.loss_risk(m, old, NORMS)

    delta, gamma = theory.Radial(P - 30 / (s + 4)), theory.Radial(3 / (s + 1))
    direct = theory.loss_risk(m, delta, NORMS)
    yield equality("Theorem 2.1", "the loss risk", mean(theory.loss_risk_estimate, delta), direct)
    estimated = mean(theory.correction_estimate, delta, gamma)
    yield equality("Corollary 2.1", "adding γ to δ", estimated, change(delta + gamma, delta))
    for label, name, estimate, base in (
        ("(2.3)", "δ_m", theory.posterior_correction_estimate, m.posterior),
        ("(2.4)", "δ_u", theory.unbiased_correction_estimate, m.unbiased),
    ):
        gain = change(base + gamma, base)
        yield equality(f"Corollary 2.2 {label}", f"adding γ to {name}", mean(estimate, gamma), gain)
    eta, gain = mean(theory.unbiased_minus_posterior_estimate), change(m.unbiased, m.posterior)
    yield equality("Corollary 2.2 (2.5)", "δ_u against δ_m", eta, gain)
    yield from _comments(m, gain)


def _comments(m: theory.InversePowerPrior, unbiased_gain: Any) -> Iterator[Claim]:
    stein = theory.JamesStein(P)
    shifted = theory.improve(stein, P + 3)
    verdict = theory.dominance(stein, shifted, P + 3)
    statement = "a constant shift improves a δ that is above p, for a minimax φ"
    figure = f"p + 3 is dominated by itself minus {shifted.alpha:g}"
    yield Claim("After Corollary 2.1", statement, verdict.winner == "first", figure)
    points = np.sqrt(np.geomspace(1e-3, 1e6, 200))[:, None] * np.eye(1, P)
    eta, bilaplacian = theory.unbiased_minus_posterior_estimate(m, points), m.bilaplacian(points)
    figure = f"Δ²m > 0 at all {np.sum(eta < 0)} points where η < 0"
    yield Claim("Comment 1", "η < 0 needs Δ²m > 0", (bilaplacian[eta < 0] > 0).all(), figure)
    statement = "δ_u = δ_m for a harmonic marginal"
    yield equality("Comment 2", statement, stein.unbiased(points), stein.posterior(points))
    proper = theory.StrawdermanPrior(P, 0.5)
    gap = theory.dominance(proper, proper.unbiased, proper.posterior).difference
    figure = f"for Strawderman's prior it beats δ_u by up to {gap.max():.3f}"
    yield Claim("Comment 3", "a proper prior's δ_m is not dominated", gap.max() > 0, figure)

    prior = (s / 2 + 1) ** -2
    first = symbolic.laplacian(prior, P)
    second = symbolic.laplacian(first, P)
    printed = (first / prior) ** 2 - 2 * second
    yield Claim(
        "Corollary 2.3 (2.6)",
        "Example 2 meets (Δπ/π)² − 2Δ²π ≤ 0",
        symbolic.sign(printed) == -1,
        f"it is {float(printed.subs(s, 10)):+.3f} at ‖θ‖² = 10: the last term needs dividing by π",
    )
    yield Claim(
        "Corollary 2.3, mended",
        "with 2Δ²π/π, and Δ²π integrable, δ_u dominates δ_m",
        symbolic.sign((first / prior) ** 2 - 2 * second / prior) == -1 and unbiased_gain.max() < 0,
        f"R(δ_u) − R(δ_m) runs from {unbiased_gain.min():.3f} to {unbiased_gain.max():.4f}",
    )


def _posterior_by_integration(m: theory.InversePowerPrior, x: Any) -> tuple[float, float]:
    """Under θ ~ N(x, I), E[θ f(‖θ‖²)] = x·E f with two more degrees of freedom."""
    norm = x @ x

    def mean(freedom: int, power: int) -> float:
        def term(t: float) -> float:
            return t**power * (t / 2 + m.a) ** -m.b * stats.ncx2.pdf(t, freedom, norm)

        return integrate.quad(term, 0, np.inf, epsabs=0, epsrel=1e-11)[0]

    factor = mean(m.p + 2, 0) / mean(m.p, 0)
    return factor, mean(m.p, 1) / mean(m.p, 0) - factor**2 * norm


def appendix() -> Iterator[Claim]:
    """On polynomial fields in the plane, where Gauss–Hermite quadrature is exact."""
    x = sympy.Matrix(sympy.symbols("x:2"))
    theta = np.array([0.3, -0.7])
    z = x - sympy.Matrix(theta)
    g = sympy.Matrix([x[0] ** 3 * x[1] - x[1], x[0] ** 2 + x[1] ** 3])
    h = sympy.Matrix([x[0] * x[1] ** 2, x[0] ** 3 - 2 * x[1] ** 2])
    nodes, weights = np.polynomial.hermite_e.hermegauss(10)
    points, masses = np.array(list(product(nodes, nodes))) + theta, np.outer(weights, weights)

    def mean(expression: Any) -> float:
        return np.average(sympy.lambdify(list(x), expression)(*points.T), weights=masses.ravel())

    def grad(f: Any) -> Any:
        return sympy.Matrix([f.diff(coordinate) for coordinate in x])

    def div(field: Any) -> Any:
        return field.jacobian(x).trace()

    def cross(a: Any, b: Any) -> Any:
        drift = a.dot(grad(div(b))) + b.dot(grad(div(a)))
        return a.dot(b) + div(a) * div(b) + drift + (a.jacobian(x) * b.jacobian(x)).trace()

    for label, statement, left, right in (
        ("Lemma A.1", "E z·g", z.dot(g), div(g)),
        ("Lemma A.2", "E ‖z‖² f", z.dot(z) * g[0], div(grad(g[0])) + 2 * g[0]),
        ("Lemma A.3", "E (z·g)(z·h)", z.dot(g) * z.dot(h), cross(g, h)),
        ("Corollary A.1 (A.4)", "E (z·g)²", z.dot(g) ** 2, cross(g, g)),
        ("Corollary A.1 (A.5)", "E ‖z‖² z·g", z.dot(z) * z.dot(g), 4 * div(g) + div(grad(div(g)))),
    ):
        yield equality(label, f"{statement}, for z = X − θ", mean(left), mean(right))
