"""Which of two estimators has the smaller risk at every θ."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import InputError
from shrinkwise.theory.estimators import as_radial
from shrinkwise.theory.marginal import Marginal, RadialMarginal, require_radial
from shrinkwise.theory.panels import Divergent
from shrinkwise.theory.risks import (
    Given,
    Integral,
    checked_norms,
    length_of,
    loss_risk_integral,
    risk_integral,
)

if TYPE_CHECKING:
    from shrinkwise.theory.proofs import Finding

Winner = Literal["first", "second", "neither", "tie"]
WINNERS: dict[int, Winner] = {-1: "first", 0: "tie", 1: "second"}
NOISE = 1e-11  # A difference below this share of the risk is not told from 0.


@dataclass(frozen=True)
class Dominance:
    """`proved` is True only if the verdict holds for all θ; otherwise it was seen at `norms`.

    `crossings` are the ‖θ‖ at which the curves change order, and `difference` is the first's risk
    minus the second's at `norms`.
    """

    winner: Winner
    proved: bool
    reason: str
    crossings: tuple[float, ...]
    norms: Floats = field(repr=False)
    difference: Floats = field(repr=False)

    def describe(self, first: str = "the first", second: str = "the second") -> str:
        verdict = {
            "first": f"{first} dominates {second}",
            "second": f"{second} dominates {first}",
            "neither": f"neither {first} nor {second} dominates",
            "tie": f"{first} and {second} have the same risk",
        }[self.winner]
        basis = "Proved for all θ" if self.proved else "Seen numerically, not proved"
        places = ", ".join(f"{norm:.4g}" for norm in self.crossings)
        crossing = f" The curves cross at ‖θ‖ = {places}." if places else ""
        return f"{basis}: {verdict}.{crossing} {self.reason}".strip()

    def __str__(self) -> str:
        return self.describe()


def dominance(m: RadialMarginal, first: Any, second: Any = None, *, norms: Any = None) -> Dominance:
    """Compare two loss estimators, as `dominance(m, δ₁, δ₂)`, or two rules, as `dominance(m₁, m₂)`.

    The default `norms` run from 0 to 40√p.
    """
    from shrinkwise.theory import proofs

    p = require_radial(m).p
    grid = default_norms(p) if norms is None else np.unique(checked_norms(norms))
    if second is None:
        other = require_radial(first)
        if other.p != p:
            raise InputError(f"The two rules must have the same p, not {p} and {other.p}.")
        lengths, kinks = [length_of(m), length_of(other)], m.kinks + other.kinks
        difference = Integral(p, lengths, _risk_gap, kinks)
        risks = risk_integral(m), risk_integral(other)
        return _judge(risks, difference, grid, proofs.about_estimators(m, other))
    if isinstance(first, Marginal) or isinstance(second, Marginal):
        raise InputError(
            "To compare two rules for θ, pass only their marginals: dominance(m1, m2)."
        )
    one, two = as_radial(first, p), as_radial(second, p)
    difference = Integral(p, [length_of(m), one.of_s, two.of_s], _loss_risk_gap, m.kinks)
    risks = loss_risk_integral(m, one), loss_risk_integral(m, two)
    return _judge(risks, difference, grid, proofs.about_loss_estimators(m, one, two))


def default_norms(p: int) -> Floats:
    near = np.linspace(0, 4 * p**0.25 + 2, 61)
    return np.append(near[:-1], np.geomspace(near[-1], 40 * np.sqrt(p), 60))


def _risk_gap(given: Given, one: Floats, two: Floats) -> Floats:
    return (one - two) * (one + two - 2 * given.norm * given.law.cosine)


def _loss_risk_gap(given: Given, length: Floats, one: Floats, two: Floats) -> Floats:
    return (one - two) * (one + two - 2 * given.mean_loss(length))


def _judge(
    risks: tuple[Integral, Integral], gap: Integral, norms: Floats, findings: Iterable["Finding"]
) -> Dominance:
    curves, reasons = [], []
    for name, integral in zip(("first", "second"), risks, strict=True):
        try:
            curves.append(integral(norms))
        except Divergent as reason:
            curves.append(np.full(len(norms), np.inf))
            reasons.append(f"The risk of the {name} is infinite: {reason}.")
    if reasons:
        sign = int(np.isinf(curves[0][0])) - int(np.isinf(curves[1][0]))
        difference = np.full(len(norms), sign * np.inf if sign else np.nan)
        winner = WINNERS[sign] if sign else "neither"
        return Dominance(winner, False, " ".join(reasons), (), norms, difference)

    difference = gap(norms)
    partial: dict[int, str] = {}
    for finding in findings:
        if not finding.somewhere:
            return Dominance(WINNERS[finding.sign], True, finding.reason, (), norms, difference)
        partial.setdefault(finding.sign, finding.reason)
    clear = np.abs(difference) > NOISE * (curves[0] + curves[1])
    signs = np.sign(difference[clear])
    crossings = tuple(
        _crossing(gap, norms[clear][i], norms[clear][i + 1]) for i in np.flatnonzero(np.diff(signs))
    )
    sides = {int(sign) for sign in signs} | set(partial) if len(signs) else {0}
    winner = "neither" if len(sides) > 1 else WINNERS[sides.pop()]
    proved = len(partial) == 2 and winner == "neither"
    return Dominance(winner, proved, " ".join(partial.values()), crossings, norms, difference)


def _crossing(gap: Integral, low: float, high: float) -> float:
    """Each call costs about the same for one norm as for many, so zoom in by grids."""
    for _ in range(3):
        norms = np.linspace(low, high, 17)
        values = gap(norms)
        i = int(np.argmax(np.sign(values) != np.sign(values[0])))
        if i == 0:
            return (low + high) / 2
        low, high = norms[i - 1], norms[i]
    return float(low + (high - low) * values[i - 1] / (values[i - 1] - values[i]))
