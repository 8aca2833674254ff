"""What a fitted method says about a block of rows. The loss is computed from this alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkwise.core.arrays import Floats, column_dots
from shrinkwise.core.threads import once


@dataclass(frozen=True)
class Jacobian:
    """(∂ estimate/∂x) Σ = diag(diagonal) + leftᵀ right, through everything that was fitted."""

    diagonal: Floats
    left: Floats
    right: Floats

    def full_diagonal(self) -> Floats:
        return self.diagonal + column_dots(self.left, self.right)

    @classmethod
    def of_diagonal(cls, diagonal: Floats) -> "Jacobian":
        return cls(diagonal, np.empty((0, len(diagonal))), np.empty((0, len(diagonal))))


@dataclass(frozen=True)
class Posterior:
    """The estimate x + shift, with E[(θ − estimate)(θ − estimate)ᵀ] = diag(variance) + FᵀF.

    Attributes:
        shift: The estimate minus x.
        variance: The posterior variance if the fitted prior were known.
        square_variance: Var[(θ − estimate)²], likewise.
        factor: F. Each of its rows is the change in the estimates along one independent
            standard deviation of what was fitted.
        slope: The change in Σ weight × variance along each such direction. It adds over blocks.
        noise: The variance of x about θ.
        own_jacobian: None for a Bayes or pseudo-Bayes rule, whose Jacobian is its covariance.
        correction: For counts, what their own identity adds to Stein's formula for the loss.
    """

    shift: Floats
    variance: Floats
    square_variance: Floats
    factor: Floats
    slope: Floats
    noise: Floats
    own_jacobian: Jacobian | None = None
    correction: Floats | None = None

    @property
    def jacobian(self) -> Jacobian:
        return self.own_jacobian or Jacobian(self.variance, self.factor, self.factor)

    def with_jacobian_terms(self, left: Sequence[Floats], right: Sequence[Floats]) -> "Posterior":
        """For parts of a fit that follow x without being fitted to it, and so add no variance."""
        old = self.jacobian
        new = Jacobian(old.diagonal, np.vstack([old.left, *left]), np.vstack([old.right, *right]))
        return replace(self, own_jacobian=new)

    def of_rows(self, rows: slice) -> "Posterior":
        """The first of such runs carries the slope of them all."""
        own = self.own_jacobian
        return Posterior(
            self.shift[rows],
            self.variance[rows],
            self.square_variance[rows],
            self.factor[:, rows],
            self.slope * (rows.start == 0),
            self.noise[rows],
            own and Jacobian(own.diagonal[rows], own.left[:, rows], own.right[:, rows]),
            None if self.correction is None else self.correction[rows],
        )

    @once
    def fit_variance(self) -> Floats:
        """What not knowing the prior adds to each row's variance."""
        return column_dots(self.factor, self.factor)


def join(parts: Sequence[Posterior]) -> Posterior:
    """Consecutive blocks of rows as one."""

    def side_by_side(items: Sequence[Any], *names: str) -> list[Floats]:
        return [np.hstack([getattr(item, name) for item in items]) for name in names]

    shift, variance, square, factor, noise = side_by_side(
        parts, "shift", "variance", "square_variance", "factor", "noise"
    )
    own = None
    if parts[0].own_jacobian is not None:
        own = Jacobian(
            *side_by_side([part.jacobian for part in parts], "diagonal", "left", "right")
        )
    slope = np.sum([part.slope for part in parts], axis=0)
    correction = None if parts[0].correction is None else side_by_side(parts, "correction")[0]
    return Posterior(shift, variance, square, factor, slope, noise, own, correction)


def normal_posterior(shift: Floats, variance: Floats, factor: Floats, noise: Floats) -> Posterior:
    return Posterior(shift, variance, 2 * variance**2, factor, np.zeros(len(factor)), noise)


def mix(parts: Sequence[Posterior], shares: Floats, shift: Floats, weight: Floats) -> Posterior:
    """The mixture of several posteriors, with its spread taken about x + `shift`."""
    roots = np.sqrt(shares)
    variances = np.array([part.variance for part in parts])
    variance = shares @ variances
    factors = [root * part.factor for root, part in zip(roots, parts, strict=True)]
    slopes = [root * part.slope for root, part in zip(roots, parts, strict=True)]
    gaps = roots[:, None] * (np.array([part.shift for part in parts]) - shift)
    corrections = [part.correction for part in parts if part.correction is not None]
    return Posterior(
        shift,
        variance,
        shares @ np.array([part.square_variance for part in parts]),
        np.vstack([*factors, gaps]),
        np.concatenate([*slopes, roots * ((variances - variance) @ weight)]),
        shares @ np.array([part.noise for part in parts]),
        correction=shares @ np.array(corrections) if corrections else None,
    )
