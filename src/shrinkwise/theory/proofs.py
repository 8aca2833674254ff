"""Arguments that settle a comparison for every θ. None of them looks at a grid.

A sign is that of (risk of the first) − (risk of the second): −1 means that the first wins.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from shrinkwise.theory import symbolic
from shrinkwise.theory.closed_forms import InversePowerMarginal, JamesStein, PositivePart
from shrinkwise.theory.conditions import b0, lemma_3_1_bound, maruyama_range
from shrinkwise.theory.estimators import Radial
from shrinkwise.theory.marginal import RadialMarginal, exact_loss
from shrinkwise.theory.scale_mixtures import InversePowerPrior, StrawdermanPrior
from shrinkwise.theory.symbolic import s


@dataclass(frozen=True)
class Finding:
    """The difference has this sign for all θ or, if `somewhere`, the opposite side cannot win."""

    sign: int
    reason: str
    somewhere: bool = False

    def flipped(self) -> "Finding":
        return Finding(-self.sign, self.reason, self.somewhere)


def about_loss_estimators(m: RadialMarginal, first: Radial, second: Radial) -> Iterator[Finding]:
    if first is second:
        yield Finding(0, "They are the same function.")
    yield from _one_way(m, first, second)
    yield from (finding.flipped() for finding in _one_way(m, second, first))
    yield from _by_sign([(_exact_difference(m, first, second), 0, None)], "(2.2)")


def _one_way(m: RadialMarginal, first: Radial, second: Radial) -> Iterator[Finding]:
    proof = getattr(first, "proof_against", lambda *_: None)(m, second)
    if proof:
        yield Finding(-1, proof)
    if second is not m.posterior:
        return
    if m.proper:
        reason = "The prior is proper, so δ_m is admissible and nothing dominates it (Comment 3)."
        yield Finding(1, reason, somewhere=True)
    if first is m.unbiased and isinstance(m, InversePowerMarginal) and m.b > 0:
        yield from _lemmas(m)
    if first is m.unbiased and isinstance(m, InversePowerPrior):
        yield from _corollary_2_3(m)


def _lemmas(m: InversePowerMarginal) -> Iterator[Finding]:
    if m.a > 0 and m.p >= lemma_3_1_bound(m.b) * (1 + 1e-12):
        yield Finding(-1, f"Lemma 3.1: η ≤ 0 everywhere, as p ≥ {lemma_3_1_bound(m.b):.4g}.")
    if m.a == 0 and m.p > 4:
        root, harmonic = b0(m.p), (m.p - 2) / 2
        between = f"b₀ = {root:.6g} and (p − 2)/2 = {harmonic:g}"
        if m.b == harmonic or math.isclose(m.b, root, rel_tol=1e-13):
            yield Finding(0, f"Lemma 3.2: η = 0 at both {between}.")
        elif root < m.b < harmonic:
            yield Finding(1, f"Lemma 3.2: η > 0 everywhere, as b lies between {between}.")
        else:
            yield Finding(-1, f"Lemma 3.2: η < 0 everywhere, as b lies outside {between}.")


def _corollary_2_3(m: InversePowerPrior) -> Iterator[Finding]:
    if m.a == 0 and m.b >= (m.p - 4) / 2:
        if m.b > (m.p - 4) / 2:
            reason = (
                "Corollary 2.3 does not apply, as Δ²π is not integrable at 0 for b ≥ (p − 4)/2; "
                "and δ_u cannot dominate, as the π-weighted difference is ∫(Δm)²/m > 0."
            )
            yield Finding(1, reason, somewhere=True)
        return
    same_form = InversePowerMarginal(m.p, m.a, m.b)
    if symbolic.sign(_exact_difference(same_form, same_form.unbiased, same_form.posterior)) == -1:
        yield Finding(-1, "Corollary 2.3: (Δπ/π)² ≤ 2Δ²π/π everywhere, and Δ²π is integrable.")


def _exact_difference(m: RadialMarginal, first: Radial, second: Radial) -> Any:
    """(2.2) as a rational function, where Stein's lemma is sure to apply; else None."""
    unbiased = m.unbiased.expression
    orders = [symbolic.pole_order(e) for e in (unbiased, first.expression, second.expression)]
    if any(order is None or m.p <= 4 * order for order in orders):
        return None
    gamma, shrinkage = first.expression - second.expression, m.pieces()[0].shrinkage
    drift = 8 * shrinkage * s * gamma.diff(s)
    bias = unbiased - second.expression
    return gamma**2 - 2 * gamma * bias + drift - 2 * symbolic.laplacian(gamma, m.p)


def _by_sign(stretches: list[tuple[Any, Any, Any]], source: str) -> Iterator[Finding]:
    """From the unbiased estimate of the difference, as (expression, low, high) in order of s."""
    estimate = f"The unbiased estimate {source} of the risk difference"
    signs = {symbolic.sign(*stretch) for stretch in stretches}
    signs = signs - {0} or signs
    if len(signs) == 1 and (sign := signs.pop()) is not None:
        kind = {-1: "never positive", 0: "identically 0", 1: "never negative"}[sign]
        yield Finding(sign, f"{estimate} is {kind}, by exact root counting.")
    elif stretches and (final := symbolic.final_sign(stretches[-1][0])):
        kind = "negative" if final < 0 else "positive"
        yield Finding(final, f"{estimate} is rational and {kind} for all large ‖x‖.", True)


def about_estimators(first: RadialMarginal, second: RadialMarginal) -> Iterator[Finding]:
    if first == second:
        yield Finding(0, "They are the same rule.")
    yield from _estimator_one_way(first, second)
    yield from (finding.flipped() for finding in _estimator_one_way(second, first))
    yield from _by_pieces(first, second)


def _estimator_one_way(first: RadialMarginal, second: RadialMarginal) -> Iterator[Finding]:
    if isinstance(first, PositivePart) and isinstance(second, JamesStein):
        yield Finding(-1, "Raising a negative factor to 0 lowers the risk at every θ (Baranchik).")
    if isinstance(second, InversePowerMarginal) and second.b == 0 and first.p > 2:
        reason = _why_minimax(first)
        if reason:
            yield Finding(-1, reason)
    if first.proper:
        yield Finding(-1, f"{first!r} is a proper Bayes rule, so it is admissible.", True)


def _why_minimax(m: RadialMarginal) -> str | None:
    if isinstance(m, InversePowerPrior):
        low, high = maruyama_range(m.p)
        if m.a == 0 and low <= m.b <= high:
            return f"b is in Maruyama's range [{low:g}, {high:.6g}]: admissible and minimax."
        if m.b <= low:
            return "The prior is superharmonic, so the marginal is too, and the rule is minimax."
    if isinstance(m, StrawdermanPrior) and m.a >= 3 - m.p / 2:
        return "s·shrinkage rises to at most 2(p − 2), so the rule is minimax (Baranchik)."
    if isinstance(m, InversePowerMarginal) and 0 < m.b <= (m.p - 2) / 2:
        return "The marginal is superharmonic, so the rule is minimax."
    return None


def _by_pieces(first: RadialMarginal, second: RadialMarginal) -> Iterator[Finding]:
    """Compare the two unbiased estimates of risk (1.5) on each stretch where both are smooth."""
    stretches = []
    for one, other in product(first.pieces(), second.pieces()):
        low = max(one.low, other.low)
        high = min((end for end in (one.high, other.high) if end is not None), default=None)
        if high is not None and low >= high:
            continue
        orders = [symbolic.pole_order(piece.shrinkage) for piece in (one, other)]
        if any(order is None or first.p <= 4 * order - 2 for order in orders):
            return
        gap = exact_loss(one.shrinkage, first.p, True) - exact_loss(other.shrinkage, first.p, True)
        stretches.append((gap, low, high))
    yield from _by_sign(stretches, "(1.5)")
