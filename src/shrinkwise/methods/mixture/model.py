"""θ = centre + spread·u, with u from a mixture of normals.

The centre and the log spread are linear in a few functions of the row, so one vector of seven
coefficients describes every model here. A fit frees some of them and leaves the rest as they start.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy.special import expit, log_expit

from shrinkwise.arrays import Floats, Indices
from shrinkwise.methods.variances import noise_ratios, noise_shares
from shrinkwise.rows.block import Block

CURVE_REACH = 3.5  # Only the centre's line is extrapolated beyond this many sd of log size.
# The spread may follow se^α within these bounds. Past them it chases an se computed from x.
SE_POWERS = (-0.2, 1.25)
LEAST_LOG_DENSITY = -300  # Keeps products clear of subnormal numbers, which are slow.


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

# Precisions of normal priors. Those on the centre only settle sizes that take two values.
_RIDGE = np.array([0, 1e-8, 1e-6, 0, 0, 1, 4])
_SE_BARRIER = 0.1
_OFF_ZERO = 0.15


def coefficients(center: float = 0.0, log_spread: float = 0.0) -> Floats:
    values = np.zeros(len(Term))
    values[[Term.CENTER, Term.SPREAD]] = center, log_spread
    return values


def basis(block: Block, term: Term) -> Floats:
    if term in (Term.CENTER, Term.SPREAD):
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

    def total(first: Term, last: int) -> Floats:
        trends = (Term(k) for k in range(first + 1, last) if values[k])
        return sum(
            (values[term] * basis(block, term) for term in trends), values[first : first + 1]
        )

    return total(Term.CENTER, Term.SPREAD), np.exp(total(Term.SPREAD, len(Term)))


def log_prior(values: Floats, free: Terms, strength: float) -> tuple[float, Floats, Floats]:
    """The penalty on the coefficients, with its first and second derivatives."""
    value, slope, curve = -_RIDGE @ values**2 / 2, -_RIDGE * values, -_RIDGE
    if Term.SPREAD in free:
        # 0.3 log(spread) when it is small keeps it off 0; a far weaker pull keeps it finite.
        twice, up, down = 2 * values[Term.SPREAD], strength * _OFF_ZERO, strength / 50
        share = expit(twice)
        value += up * log_expit(twice) + down * log_expit(-twice)
        slope[Term.SPREAD] = 2 * (up * (1 - share) - down * share)
        curve[Term.SPREAD] = -4 * (up + down) * share * (1 - share)
    if Term.SPREAD_SE in free:
        above, below = values[Term.SPREAD_SE] - SE_POWERS[0], SE_POWERS[1] - values[Term.SPREAD_SE]
        value += _SE_BARRIER * np.log(4 * above * below / (above + below) ** 2)
        slope[Term.SPREAD_SE] = _SE_BARRIER * (1 / above - 1 / below)
        curve[Term.SPREAD_SE] = -_SE_BARRIER * (above**-2 + below**-2)
    return float(value), slope[list(free)], curve[list(free)]


@dataclass(frozen=True)
class Family:
    """The normal atoms of u. Runs of atoms, beginning at `starts`, share one fitted weight.

    `shares` are the atoms' fixed shares of their run, and `pseudo` the runs' pseudo-counts.
    `blur` is the variance of detail in the prior that the rows cannot resolve.
    """

    means: Floats
    variances: Floats
    shares: Floats
    starts: Indices
    pseudo: Floats
    blur: float = 0.0
    noise_nodes: int = 1

    @classmethod
    def untied(
        cls, means: Sequence[float] | Floats, sds: Floats, pseudo: Floats, blur: float
    ) -> "Family":
        return cls(np.asarray(means), sds**2, np.ones(len(sds)), np.arange(len(sds)), pseudo, blur)

    def with_estimated_noise(self, size: int) -> "Family":
        """Each atom once for each value that a row's true variance may take."""
        shares = noise_shares(size)
        means, variances = np.repeat(self.means, size), np.repeat(self.variances, size)
        shares = np.outer(self.shares, shares).ravel()
        return Family(means, variances, shares, self.starts * size, self.pseudo, self.blur, size)

    def pool(self, by_atom: Floats) -> Floats:
        """Sum the rows of each run."""
        return (
            by_atom if len(self.starts) == len(by_atom) else np.add.reduceat(by_atom, self.starts)
        )

    def spread_out(self, by_run: Floats) -> Floats:
        return np.repeat(by_run, np.diff(self.starts, append=len(self.means)))


class Kernel:
    """Each atom's marginal density at each row, as arrays of shape (atoms, rows).

    `density` is mass × density, divided in each row by exp(`log_scale`) so that none underflows.
    """

    def __init__(self, family: Family, values: Floats, block: Block, mass: Floats) -> None:
        self.center, spread = center_and_spread(values, block)
        self.offset = family.means[:, None] * spread if family.means.any() else np.zeros((1, 1))
        self.prior_variance = family.variances[:, None] * spread**2
        self.noise_ratio = None
        if family.noise_nodes > 1:
            df = np.full(len(block), np.inf) if block.df is None else block.df
            self.noise_ratio = np.tile(
                noise_ratios(df, family.noise_nodes), (len(mass) // family.noise_nodes, 1)
            )
        noise = block.variance if self.noise_ratio is None else block.variance * self.noise_ratio
        self.precision = np.add(self.prior_variance, noise)
        np.reciprocal(self.precision, out=self.precision)
        residual = (block.x - self.center) - self.offset
        self.score = residual * self.precision
        exponent = self.score * residual
        exponent -= 2 * np.log(mass)[:, None]
        least = exponent.min(axis=0)
        exponent -= least
        exponent *= -0.5
        np.maximum(exponent, LEAST_LOG_DENSITY, out=exponent)
        self.density = np.exp(exponent, out=exponent)
        self.spare = np.sqrt(self.precision)  # Free for callers to overwrite.
        self.density *= self.spare
        self.log_scale = -(least + np.log(2 * np.pi)) / 2
