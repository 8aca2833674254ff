"""The families of priors, and how each is laid out and started for a sample.

Grids are spaced by the standard errors, never by x. The data decide where a grid is anchored, and
where it ends; there its components no longer matter, so the derivative in x need not follow that.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from shrinkwise.core import constants
from shrinkwise.core.arrays import Floats, Mask, weighted_quantile
from shrinkwise.methods.base import Sample
from shrinkwise.methods.mixture.anchor import Anchor
from shrinkwise.methods.mixture.components import Family
from shrinkwise.methods.mixture.solver import Objective, Solution, carry, solve
from shrinkwise.methods.mixture.terms import Restraint, Term, Terms, center_and_spread, coefficients
from shrinkwise.rows.cells import Z_GROWTH

MOST_RUNGS = 30
LEAST_PSEUDO = 1e-4
PSEUDO_REACH = 3.0  # The pseudo-rows lie within about this many typical se of the centre.
LATTICE_GROWTH = 0.04  # Far out, lattice points are this share of their distance apart.
MOST_LATTICE_POINTS = 160
ANCHOR_MATTERS = 300  # Rows. Beyond that, its part of SURE is under 0.2% of the raw loss.
LONE_FROM, LONE_BELOW = 5.0, 2.5  # A row this many se out, with fewer rows than this about it.


@dataclass(frozen=True)
class Fitter:
    """Fits each family to one sample. `trend` names the terms that are freed besides its own."""

    sample: Sample
    penalty: float = 1.0

    @cached_property
    def _se(self) -> Floats:
        """The 10th, 25th and 90th percentiles."""
        points = self.sample.points
        return np.exp(weighted_quantile(points.log_se, points.weight, [0.1, 0.25, 0.9]))

    @cached_property
    def _deciles(self) -> Floats:
        """Of x, with noisy rows counting less, and no precise row counting for much more."""
        points = self.sample.points
        weight = points.weight / (points.variance + self._se[1] ** 2)
        return weighted_quantile(points.x, weight, np.linspace(0.1, 0.9, 9))

    @cached_property
    def _anchor(self) -> Anchor:
        return Anchor.of(self.sample.points, (3 * self._se[2]) ** 2)

    @property
    def _restraint(self) -> Restraint:
        return Restraint()

    @property
    def resolution(self) -> float:
        """The finest detail of a prior that n rows can show is about se·n^(−1/4)."""
        return max(self.sample.rows, 16) ** -0.25

    @property
    def blur(self) -> float:
        """About the standard error of a small prior variance."""
        return float(3 * (self._se[1] * self.resolution) ** 2) if self.penalty else 0.0

    def centers(self, thorough: bool = False) -> list[float]:
        if self.sample.centred:
            return [0.0]
        return self._deciles[[4, 2, 6, 0, 8] if thorough else [4]].tolist()

    def solve(
        self, family: Family, terms: Terms, starts: Sequence[Floats], weights: Floats | None = None
    ) -> Solution:
        free = tuple(t for t in terms if not (self.sample.centred and t < Term.SPREAD))
        rows = self.sample.points, self.sample.likelihood
        return solve(Objective(*rows, family, free, self._restraint, self.penalty), starts, weights)

    def _excess_sd(self, center: float) -> float:
        """A rough sd of θ about a centre."""
        points = self.sample.points
        weight = points.weight / (points.variance + 1)
        excess = weight @ ((points.x - center) ** 2 - points.variance) / weight.sum()
        return float(np.sqrt(max(excess, self.resolution**2)))

    def _residuals(self, values: Floats) -> tuple[Floats, Floats]:
        """x and its se on the scale of u."""
        center, spread = center_and_spread(values, self.sample.points)
        return (self.sample.points.x - center) / spread, np.sqrt(
            self.sample.points.variance
        ) / spread

    @property
    def one_atom(self) -> Family:
        return Family.untied([0.0], np.ones(1), np.full(1, LEAST_PSEUDO), self.blur)

    def start(self) -> Floats:
        """A rough centre and spread."""
        center = self.centers()[0]
        return coefficients(center, np.log(self._excess_sd(center)))

    def conjugate(self, trend: Terms = (), start: Floats | None = None) -> Solution:
        """One normal, beta or gamma."""
        starts = [self.start() if start is None else start]
        return self.solve(self.one_atom, (Term.CENTER, Term.SPREAD, *trend), starts, np.ones(1))

    def rough_trend(self, trend: Terms) -> Floats:
        return self.ladder(2, False, [coefficients(self.centers()[0])], trend).values

    def spike_and_slab(
        self, laplace: bool, trend: Terms = (), start: Floats | None = None
    ) -> Solution:
        starts = [start] if start is not None else [
            coefficients(center, np.log(self._excess_sd(center) * wider))
            for center in self.centers(thorough=True)
            for wider in (1, 3)
        ]  # fmt: skip
        reach = 6.5
        while True:
            sds, shares = _laplace_atoms(reach) if laplace else (np.ones(1), np.ones(1))
            variances, shares = np.append(0, sds**2), np.append(1, shares)
            family = Family(
                0 * variances, variances, shares, np.arange(2), np.full(2, 0.5), self.blur
            )
            solution = self.solve(family, (Term.CENTER, Term.SPREAD, *trend), starts)
            needed = min(np.sqrt(_demanded(*self._residuals(solution.values)).max() / 2) + 3, 24)
            if not laplace or needed <= reach:
                return solution
            reach, starts = needed + 1, [solution.values]

    def ladder(
        self,
        ratio: float,
        spike: bool,
        starts: Sequence[Floats],
        trend: Terms = (),
        simpler: Solution | None = None,
    ) -> Solution:
        """Normals about one centre whose sds rise by a constant ratio."""
        top = max(2 * _demanded(*self._residuals(start)).max() for start in starts)
        bottom = 0.6 * self._se[0] * self.resolution
        steps = np.log(max(top, 5 * PSEUDO_REACH) / bottom) / np.log(ratio)
        sds = bottom * ratio ** np.arange(steps + 1)
        pseudo = constants.LADDER_PSEUDO * np.log(ratio) * (1 + (sds / PSEUDO_REACH) ** 2) ** -2
        if spike:
            sds, pseudo = np.append(0, sds), np.append(0.25, pseudo)
        family = Family.untied(0 * sds, sds, np.maximum(pseudo, LEAST_PSEUDO), self.blur)
        alike = simpler is not None and len(starts) == 1 and len(simpler.weights) == len(sds)
        weights = simpler.weights if simpler and alike else None
        return self.solve(family, (Term.CENTER, *trend), starts, weights)

    def lattice(self, fineness: float, trend: Terms = (), start: Floats | None = None) -> Solution:
        """Narrow atoms side by side. They overlap, so a very precise row is not rounded."""
        values = coefficients() if start is None else start.copy()
        values[Term.SPREAD] = 0
        if not self.sample.centred:
            values[Term.CENTER] = self._lattice_center
        residual, se = self._residuals(values)
        # A very noisy row says nothing about where θ can be, unless it is many se out.
        margin = 3 * np.minimum(se, self._se[2])
        limit = _demanded(residual, se) + margin
        place = np.clip(residual, -limit, limit)
        # Narrow atoms would round a lone far row to one of them, so wide ones serve it instead.
        lone = _lone(place, margin, self.sample.points.weight) & bool(self.penalty)
        farthest = float(np.abs(place[lone]).max(initial=0))
        if lone.any():
            place, margin = np.append(place[~lone], 0), np.append(margin[~lone], 3)
        near = min(fineness, self._finest)
        step, most = self._lattice_step(near), MOST_LATTICE_POINTS * near
        growth = LATTICE_GROWTH / fineness
        while len(index := _covered(place, margin, step, growth)) > most:
            step, growth = 1.5 * step, 1.2 * growth
        means = step / growth * np.sinh(growth * index)
        spacing = np.hypot(step, growth * means)
        pseudo = spacing / self._lattice_reach * (1 + (means / self._lattice_reach) ** 2) ** -2
        # Far atoms are wider apart than the noise, and without this a few rows flip between two.
        least = LEAST_PSEUDO + constants.FAR_PSEUDO * np.clip(np.abs(means) / LONE_FROM - 1, 0, 1)
        pseudo = np.maximum(constants.LATTICE_PSEUDO * pseudo, least)
        # A free-form fit is spiky where the truth is smooth, and that fades only slowly with n.
        blur = self.blur + (0.5 * self._se[1]) ** 2 * self.resolution**0.5
        family = Family.untied(means, spacing / 2, pseudo, blur)
        return self._solve_lattice(family, trend, values, farthest)

    @property
    def _finest(self) -> float:
        """A greater fineness only brings the far atoms closer together."""
        return np.inf

    @property
    def _lattice_center(self) -> float:
        return self._anchor.value

    @property
    def _lattice_reach(self) -> float:
        return 2 * PSEUDO_REACH

    def _lattice_step(self, fineness: float) -> float:
        """No finer than the cells, which widen with their distance from the origin."""
        step = self._se[1] * max(self.resolution, 0.1) / fineness
        return max(step, 2 * Z_GROWTH * abs(self._lattice_center) * self.sample.summarised)

    def lattice_layout(self, lattice: Family) -> tuple[Floats, Floats]:
        """The places and spacings of the atoms that are not pinned, in typical se."""
        moving = slice(len(lattice.means) - lattice.pinned)
        return lattice.means[moving], 2 * np.sqrt(lattice.variances[moving])

    def widths_about(self, reference: float) -> tuple[Floats, Floats, float]:
        """For a ladder about the given centre: its coefficients and sds, and a precise se."""
        top = max(2 * _demanded(*self._residuals(coefficients())).max(), 8 * self._se[1])
        # Steps are even in the sd of x, which is what the rows can tell apart.
        se = self._se[0]
        ratio = max(1.22, (top / se) ** (1 / MOST_RUNGS))
        totals = ratio ** np.arange(1, np.log(top / se) / np.log(ratio) + 1)
        sds = se * np.append([0.1, 0.2, 0.4], np.sqrt(totals**2 - 1))
        return coefficients(), sds, float(self._se[1])

    def with_far_atoms(self, family: Family) -> Family:
        """For a ladder that cannot reach every row."""
        return family

    def _solve_lattice(
        self, family: Family, trend: Terms, values: Floats, farthest: float
    ) -> Solution:
        """`farthest` is the distance of the farthest row that the lattice leaves out."""
        if farthest:
            sds = LONE_FROM * 3.0 ** np.arange(np.log(farthest / LONE_FROM) / np.log(3) + 1)
            family = family.with_pinned(0 * sds, sds**2, LEAST_PSEUDO)
        solution = self.solve(family, trend, [values])
        if self.sample.centred or self.sample.rows > ANCHOR_MATTERS:
            return solution
        return carry(solution, self._anchor)


def _demanded(residual: Floats, se: Floats) -> Floats:
    """How far out a row needs the prior to reach: nowhere within 3 se, and then nearly to x."""
    distance = np.maximum(np.abs(residual), 3 * se)
    return np.maximum(distance - 9 * se * se / distance, 0)


def _lone(place: Floats, margin: Floats, weight: Floats) -> Mask:
    order, reach = np.argsort(place), margin + LATTICE_GROWTH * np.abs(place)
    below = np.append(0, np.cumsum(weight[order]))
    first, last = np.searchsorted(place[order], [place - reach, place + reach])
    return (np.abs(place) > LONE_FROM) & (below[last] - below[first] < LONE_BELOW)


def _covered(place: Floats, margin: Floats, step: float, growth: float) -> Floats:
    """The lattice indices within `margin` of some row, or next to that."""
    low, high = (np.arcsinh((place + m) * growth / step) / growth for m in (-margin, margin))
    first, last = np.floor(low).astype(int) - 1, np.ceil(high).astype(int) + 1
    origin, size = first.min(), last.max() - first.min() + 2
    depth = np.bincount(first - origin, minlength=size) - np.bincount(last + 1 - origin)
    return (np.flatnonzero(np.cumsum(depth)) + origin).astype(float)


def _laplace_atoms(reach: float) -> tuple[Floats, Floats]:
    """The unit Laplace law is ∫ N(0, 2ρ²) 2ρ exp(−ρ²) dρ; this is the trapezoid rule for that.

    It holds to about 10⁻⁵ out to 2(reach − 3)² scales from the centre.
    """
    u = np.arange(-5, reach / 1.1, 0.45)
    rho = 1.1 * np.logaddexp(0, u)
    shares = rho * np.exp(-rho * rho) * expit(u)
    return np.sqrt(2) * rho, shares / shares.sum()
