"""Build a loss estimator that dominates a given one."""

from typing import Any

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import InputError, ShrinkwiseError
from shrinkwise.theory.closed_forms import InversePowerMarginal
from shrinkwise.theory.estimators import Radial, as_radial
from shrinkwise.theory.marginal import RadialMarginal, require_radial
from shrinkwise.theory.risks import expectation
from shrinkwise.theory.verdict import default_norms, dominance

S_GRID = np.geomspace(1e-12, 1e20, 641)


class NoImprovementError(ShrinkwiseError):
    """No construction applies. The message says which condition fails."""


class Improvement(Radial):
    """`base + correction`.

    Attributes:
        construction: How it was built, in words.
        alpha: The size of the correction. Any size between 0 and twice this would dominate too.
        k0: Theorem 4.1's K₀, or None for the other constructions.
        q: (a, b) of Theorem 4.1's q = (s + a)^−b, or None.
        direction: −1 if it lowers the estimate of loss, 1 if it raises it.
    """

    def __init__(
        self, m: RadialMarginal, base: Radial, correction: Radial, size: float, construction: str
    ) -> None:
        total = base + correction
        super().__init__(total.of_s, m.p)
        self.known_as(lambda: total.expression)
        self.m, self.base, self.correction, self.construction = m, base, correction, construction
        self.alpha, self.direction = abs(size), int(np.sign(size))
        self.k0: float | None = None
        self.q: tuple[float, float] | None = None
        self._proved = False

    def __repr__(self) -> str:
        return f"<Improvement: {self.construction}>"

    def proof_against(self, m: RadialMarginal, other: Radial) -> str | None:
        return self.construction if self._proved and m == self.m and other is self.base else None


def improve(m: RadialMarginal, delta: Any) -> Improvement:
    """A loss estimator that dominates δ, or a `NoImprovementError` that says why there is none.

    δ_m is improved by Theorem 4.1, δ_u by Johnstone's correction ±α/s, and any other by a shift.
    """
    base = as_radial(delta, require_radial(m).p)
    harmonic = isinstance(m, InversePowerMarginal) and m.a == 0 and m.b in (0, (m.p - 2) / 2)
    if base is m.posterior or (base is m.unbiased and harmonic):
        better = _theorem_4_1(m, base)
    elif base is m.unbiased:
        better = _johnstone(m)
    else:
        better = _constant_shift(m, base)
    verdict = dominance(m, better, base)
    if verdict.winner != "first":
        raise NoImprovementError(f"Tried: {better.construction} It fails. {verdict}")
    return better


def _theorem_4_1(m: RadialMarginal, base: Radial) -> Improvement:
    """With m ~ s^−c far out, q = (s + a)^−(c+1) is the slowest-falling q that gives K₀ > 0."""
    p = m.p
    if m.proper:
        raise NoImprovementError("The prior is proper, so δ_m is admissible (Comment 3).")
    c, a, log_floor = m.power_floor or _seen_power_floor(m)
    b = c + 1
    slack = 2 * b - p + 2  # Δq has this sign far out.
    if slack == 0:
        raise NoImprovementError(
            "Theorem 4.1 needs K₀ > 0, but m falls as s^−(p−4)/2, so q is harmonic and K₀ = 0."
        )
    if slack > 0 and a > 0:
        raise NoImprovementError(
            f"Theorem 4.1 needs K₀ > 0. To lower δ_m, m must fall more slowly than s^−c with "
            f"c = (p − 4)/2 = {(p - 4) / 2:g}, and it has c = {c:g}. To raise δ_m, m must be as "
            "singular at 0 as s^−c, and it is not."
        )
    if a == 0 and p <= 4:
        raise NoImprovementError(f"Theorem 4.1 needs E(Δq/q)² finite, so p > 4, and p = {p}.")
    # m is only defined up to a constant; K₀ is quoted for the m that tends to s^−c.
    size = 2 * b * slack

    def correction(s: Floats) -> Floats:
        return size * np.exp(log_floor - b * np.log(s + a) - m.log_marginal(s))

    exact = isinstance(m, InversePowerMarginal)
    gamma = _reciprocal(size, a) if exact else Radial(correction, p)
    words = (
        f"Theorem 4.1: δ_m {'+' if size > 0 else '−'} α q/m, with q = (s + {a:g})^−{b:g}, "
        f"m scaled so that inf m·(s + {a:g})^{c:g} = 1, and α = K₀ = {abs(size):.6g}."
    )
    better = Improvement(m, base, gamma, size, words)
    better.k0, better.q, better._proved = abs(size), (a, b), m.power_floor is not None
    return better


def _seen_power_floor(m: RadialMarginal) -> tuple[float, float, float]:
    """`power_floor` as seen on a grid of s, which is no proof."""
    powers = S_GRID * m.shape(S_GRID).shrinkage / 2
    c = round(float(powers[-1]), 8)
    if c <= -1 or abs(powers[-40] - c) > 1e-6 * (1 + abs(c)):
        raise NoImprovementError("Theorem 4.1 needs K₀ > 0, so m must behave as s^−c, c > −1.")
    singular = powers[0] > c - 1e-6 and c > 0
    a = 0.0 if singular else float(m.p)
    return c, a, float(np.min(m.log_marginal(S_GRID) + c * np.log(S_GRID + a)))


def _reciprocal(size: float, a: float) -> Radial:
    from shrinkwise.theory.symbolic import exact, s

    return Radial(lambda s: size / (s + a)).known_as(lambda: exact(size) / (s + exact(a)))


def _johnstone(m: RadialMarginal) -> Improvement:
    """For γ = α/s, (2.4) is α(α − 4·slack)/s², with slack = 2s·shrinkage − (p − 4)."""
    if m.p <= 4:
        raise NoImprovementError(f"A correction α/s has a finite risk for p > 4, and p = {m.p}.")
    slack = 2 * S_GRID * m.shape(S_GRID).shrinkage - (m.p - 4)
    size = 2 * _nearest_to_zero(slack)
    if size == 0:
        raise NoImprovementError(
            "A correction α/s to δ_u needs 2s·shrinkage on one side of p − 4 for all s, but it "
            f"runs from {slack.min() + m.p - 4:.4g} to {slack.max() + m.p - 4:.4g}."
        )
    words = f"Johnstone's correction: δ_u {'+' if size > 0 else '−'} {abs(size):g}/s."
    return Improvement(m, m.unbiased, _reciprocal(size, 0), size, words)


def _constant_shift(m: RadialMarginal, base: Radial) -> Improvement:
    """By Corollary 2.1, adding k changes the loss risk by k² + 2k·bias."""
    excess = base - m.unbiased
    size = -_nearest_to_zero(excess.of_s(S_GRID))
    if size == 0:
        size = -_nearest_to_zero(expectation(excess, m.p, np.append(default_norms(m.p), 1e6)))
    if size == 0:
        raise NoImprovementError(
            "A constant shift needs the bias of δ bounded away from 0 over θ, and it is not. "
            "The other constructions are for m.posterior and m.unbiased."
        )
    words = f"The constant shift of Corollary 2.1: δ {'+' if size > 0 else '−'} {abs(size):g}."
    return Improvement(m, base, Radial(size), size, words)


def _nearest_to_zero(values: Floats) -> float:
    """The bound on `values` that is nearest 0, to six places; 0 if they take both signs."""
    bound = round(float(np.clip(0, np.min(values), np.max(values))), 6)
    return bound if np.isfinite(bound) else 0.0


def blow_up_radius(m: RadialMarginal, start: float) -> float:
    """The ‖x‖ by which any radial γ with γ(0) = start > 0 and γ² ≤ 2Δ(mγ)/m must be infinite.

    For a marginal that is bounded, such a radius always exists, so (2.3) can show no correction
    that raises δ_m everywhere: that takes a marginal which is singular at 0.
    """
    from scipy.integrate import solve_ivp

    if not start > 0:
        raise InputError(f"start must be above 0, not {start}.")
    peak = m.log_marginal(np.zeros(1))[0]

    def equation(r: float, state: Floats) -> list[float]:
        # Δq = q²/(2m) for q = mγ, written in log q.
        log_q, slope = state
        gamma = np.exp(min(log_q + peak - m.log_marginal(np.array([r * r]))[0], 60))
        return [slope, gamma / 2 - slope**2 - (m.p - 1) * slope / r]

    def exploded(r: float, state: Floats) -> float:
        return state[1] * r - 1e6

    exploded.terminal = True  # type: ignore[attr-defined]
    path = solve_ivp(equation, (1e-6, 1e9), [np.log(start), 0], events=exploded, rtol=1e-7)
    return float(path.t[-1]) if path.status == 1 else np.inf
