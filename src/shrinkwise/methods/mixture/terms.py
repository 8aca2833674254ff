"""θ = centre + spread·u, on the link scale, with u from a mixture of atoms.

The centre and the log spread are linear in a few functions of the row, so one vector of seven
coefficients describes every model here. A fit frees some of them and leaves the rest as they start.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy.special import expit, log_expit

from shrinkwise.core.arrays import Floats
from shrinkwise.rows.block import Block

CURVE_REACH = 3.5  # Only the centre's line is extrapolated beyond this many sd of log size.
# The spread may follow se^α within these bounds. Past them it chases an se computed from x.
SE_POWERS = (-0.2, 1.25)


class Term(IntEnum):
    CENTER = 0
    CENTER_SIZE = 1
    CENTER_CURVE = 2
    SPREAD = 3
    SPREAD_SE = 4
    SPREAD_SIZE = 5
    SPREAD_CURVE = 6


Terms = tuple[Term, ...]
BY_SE: Terms = (Term.SPREAD_SE,)
LINEAR: Terms = (Term.CENTER_SIZE, Term.SPREAD_SIZE)
CURVED: Terms = (*LINEAR, Term.CENTER_CURVE, Term.SPREAD_CURVE)

_TERMS, _CONSTANT = tuple(Term), (Term.CENTER, Term.SPREAD)
_SE_BARRIER = 0.1


def coefficients(center: float = 0.0, log_spread: float = 0.0) -> Floats:
    values = np.zeros(len(Term))
    values[[Term.CENTER, Term.SPREAD]] = center, log_spread
    return values


def basis(block: Block, term: Term) -> Floats:
    if term in _CONSTANT:
        return np.ones(len(block))
    if term == Term.SPREAD_SE:
        return block.log_se
    assert block.log_size is not None
    if term == Term.CENTER_SIZE:
        return block.log_size
    size = np.clip(block.log_size, -CURVE_REACH, CURVE_REACH)
    return size if term == Term.SPREAD_SIZE else size * size - 1


def center_and_spread(values: Floats, block: Block) -> tuple[Floats, Floats]:
    """Each has one value a row, or a single value if it is the same for all."""
    totals = [values[Term.CENTER, None], values[Term.SPREAD, None]]
    for term, value in zip(_TERMS, values.tolist(), strict=True):
        if value and term not in _CONSTANT:
            totals[term > Term.SPREAD] = totals[term > Term.SPREAD] + value * basis(block, term)
    return totals[0], np.exp(totals[1])


@dataclass(frozen=True)
class Restraint:
    """The penalty on the coefficients, and the limits of the search for them.

    Attributes:
        ridge: The precisions of normal priors. Those on the centre only settle sizes that take two
            values.
        up, small: Below the log spread `small`, the penalty is `up`·log(spread²): it stays off 0.
        down, large: Above `large` it is −`down`·log(spread²), which keeps it finite.
        on_center: The penalty on the centre, with its first and second derivatives.
        longest_center_step: Of Newton's method, for a likelihood that is far from quadratic.
        tolerance: Of Newton's decrement. One more step is then taken, which squares it.
    """

    ridge: tuple[float, ...] = (0, 1e-8, 1e-6, 0, 0, 1, 4)
    up: float = 0.15
    small: float = 0.0
    down: float = 0.02
    large: float = 0.0
    on_center: Callable[[float], Floats] | None = None
    longest_center_step: float = np.inf
    tolerance: float = 1e-7

    def at(self, values: Floats, free: Terms, strength: float) -> tuple[float, Floats, Floats]:
        """The penalty, with its first and second derivatives in the free coefficients."""
        curve = -np.array(self.ridge)
        value, slope = curve @ values**2 / 2, curve * values
        if Term.SPREAD in free:
            for size, sign, bend in ((self.up, 2, self.small), (self.down, -2, self.large)):
                inside = sign * (values[Term.SPREAD] - bend)
                value += strength * size * log_expit(inside)
                slope[Term.SPREAD] += strength * size * sign * expit(-inside)
                curve[Term.SPREAD] -= strength * size * 4 * expit(inside) * expit(-inside)
        if Term.CENTER in free and self.on_center is not None:
            own, slope[Term.CENTER], curve[Term.CENTER] = self.on_center(values[Term.CENTER])
            value += own
        if Term.SPREAD_SE in free:
            power = values[Term.SPREAD_SE]
            above, below = power - SE_POWERS[0], SE_POWERS[1] - power
            value += _SE_BARRIER * np.log(4 * above * below / (above + below) ** 2)
            slope[Term.SPREAD_SE] = _SE_BARRIER * (1 / above - 1 / below)
            curve[Term.SPREAD_SE] = -_SE_BARRIER * (above**-2 + below**-2)
        return float(value), slope[list(free)], curve[list(free)]
