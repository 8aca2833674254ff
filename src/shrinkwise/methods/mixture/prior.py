"""The posterior under a fitted mixture prior, with the uncertainty of the fit."""

from dataclasses import dataclass

import numpy as np

from shrinkwise.arrays import Floats, column_dots
from shrinkwise.distribution import NormalMixture
from shrinkwise.methods.mixture.anchor import Carried
from shrinkwise.methods.mixture.model import Family, Kernel, Term, Terms, basis, center_and_spread
from shrinkwise.methods.mixture.solver import Solution, inverse_root
from shrinkwise.posterior import Posterior
from shrinkwise.rows.block import Block


@dataclass(frozen=True)
class MixturePrior:
    """`directions` are independent standard deviations of (relative weights, free coefficients)."""

    family: Family
    values: Floats
    weights: Floats
    free: Terms
    directions: Floats
    carried: Carried | None = None

    @classmethod
    def of(cls, solution: Solution) -> "MixturePrior":
        problem, root = solution.problem, inverse_root(solution.information)
        return cls(
            problem.family, solution.values, solution.weights, problem.free, root, solution.carried
        )

    @property
    def mass(self) -> Floats:
        return self.family.spread_out(self.weights / self.weights.sum()) * self.family.shares

    @property
    def has_point_mass(self) -> bool:
        """One at a fitted centre is spread by that centre's error; one at a given centre stays."""
        return not self.family.variances.all() and Term.CENTER not in self.free

    def _kernel(self, block: Block) -> Kernel:
        kernel = Kernel(self.family, self.values, block, self.mass)
        kernel.density /= kernel.density.sum(axis=0)
        if kernel.noise_ratio is not None:  # From here on, all is relative to the mean variance.
            kernel.score *= kernel.noise_ratio
        return kernel

    def score(self, block: Block) -> Floats:
        """(x − estimate)/se², which is much cheaper than the whole posterior."""
        kernel = self._kernel(block)
        return column_dots(kernel.density, kernel.score)

    def posterior(self, block: Block) -> Posterior:
        return self._posterior(self._kernel(block), block)

    def _posterior(self, kernel: Kernel, block: Block) -> Posterior:
        """Overwrites the kernel's score and precision. Moments are in units of se² (Tweedie)."""
        share, noise = kernel.density, block.variance
        mean_score = column_dots(share, kernel.score)
        gap = np.subtract(mean_score, kernel.score, out=kernel.score)
        likely_noise = noise
        if kernel.noise_ratio is not None:
            kernel.precision *= kernel.noise_ratio
            likely_noise = noise * column_dots(share, kernel.noise_ratio)
        mean_precision = column_dots(share, kernel.precision)
        within = np.multiply(kernel.precision, kernel.prior_variance, out=kernel.precision)
        within /= noise

        runs = len(self.weights)
        effects = np.empty((runs + len(self.free), len(block)))
        moved = share * gap
        effects[:runs] = self.family.pool(moved)
        between = column_dots(moved, gap)
        square = np.multiply(gap, gap, out=gap)
        skew_between = column_dots(moved, square)
        fourth_between = column_dots(np.multiply(share, square, out=kernel.spare), square)
        total = np.add(within, square, out=within)
        second = column_dots(share, total)
        third = 3 * column_dots(moved, total) - 2 * skew_between
        np.multiply(share, total, out=moved)
        fourth = 3 * column_dots(moved, total) - 2 * fourth_between
        excess = np.maximum(fourth - second**2, 0)

        # How the estimate, over se², and the variance respond to each parameter.
        counted = block.weight * noise**2
        slopes = np.empty(len(effects))
        slopes[:runs] = self.family.pool(moved @ counted - share @ (counted * second))
        shift = -noise * mean_score
        by_center, center_slope = mean_precision - between, -third
        if any(term >= Term.SPREAD for term in self.free):
            distance = block.x + shift - kernel.center
            by_spread = distance * by_center - shift * second - noise * third
            spread_slope = 2 * second - (shift + distance) * third - noise * excess
        for row, term in enumerate(self.free, start=runs):
            along = basis(block, term)
            spread = term >= Term.SPREAD
            effects[row] = along * (by_spread if spread else by_center)
            slopes[row] = (counted * along) @ (spread_slope if spread else center_slope)
        factor = self.directions @ effects
        factor *= noise
        squared = noise**2
        slope = self.directions @ slopes
        posterior = Posterior(
            shift, squared * second, squared**2 * excess, factor, slope, likely_noise
        )
        if self.carried is None:
            return posterior
        by_anchor = noise * (by_center + self.carried.response @ effects)
        return posterior.with_jacobian_terms([by_anchor], [self.carried.anchor.gradient(block)])

    def distribution(self, block: Block) -> NormalMixture:
        """The atoms' posteriors, each widened by the uncertainty of the fit and by its blur."""
        kernel = self._kernel(block)
        kept = kernel.prior_variance * kernel.precision
        if self.has_point_mass:  # Its mean must come out exactly.
            means = kept * block.x + (1 - kept) * (kernel.center + kernel.offset)
        else:
            means = block.x - block.variance * kernel.score
        spreads = kept * block.variance
        if kernel.noise_ratio is not None:
            spreads *= kernel.noise_ratio
        fit_variance = self._posterior(kernel, block).fit_variance
        blur = self.family.blur * block.variance / (self.family.blur + block.variance)
        spreads += (1 - kept) ** 2 * blur + fit_variance
        if self.has_point_mass:
            spreads[self.family.variances == 0] = 0
        return NormalMixture(kernel.density, means, np.sqrt(spreads))

    def at(self, block: Block) -> NormalMixture:
        """The prior itself, for each row."""
        center, spread = (
            part + np.zeros(len(block)) for part in center_and_spread(self.values, block)
        )
        mass = np.repeat(self.mass[:, None], len(block), axis=1)
        means = center + np.outer(self.family.means, spread)
        return NormalMixture(mass, means, np.outer(np.sqrt(self.family.variances), spread))
