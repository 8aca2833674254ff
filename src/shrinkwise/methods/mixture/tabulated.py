"""A mixture prior's posterior by interpolation, for tables so large that its kernel is too slow."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.posterior import Posterior
from shrinkwise.methods.mixture.prior import MixturePrior
from shrinkwise.methods.mixture.terms import Term, center_and_spread
from shrinkwise.rows.block import Block
from shrinkwise.rows.lookup import Lookup, in_chunks

TOLERANCE = 1.5e-3  # Of the row's se.


def _moments(prior: MixturePrior, block: Block) -> Floats:
    """The shift, the sd and the sd of the squared error, in units of the row's se."""
    posterior = prior.posterior(block)
    variance = posterior.variance + posterior.fit_variance
    parts = [
        posterior.shift,
        np.sqrt(variance),
        np.sqrt(posterior.square_variance / block.variance),
    ]
    if block.df is not None:
        parts.append(np.sqrt(posterior.noise))
    return np.array(parts) / np.sqrt(block.variance)


@dataclass(frozen=True)
class Tabulated:
    """The fit's uncertainty is folded into each row's variance, and its slope is shared evenly."""

    prior: MixturePrior
    lookup: Lookup
    slope_per_row: Floats

    @classmethod
    def of(cls, prior: MixturePrior, points: Block) -> "Tabulated":
        lookup = Lookup.of(
            partial(_moments, prior),
            _at_typical_size(prior, points),
            TOLERANCE,
            finer_from=10_000_000,
        )
        slope = in_chunks(lambda chunk: prior.posterior(chunk).slope[:, None], points).sum(axis=1)
        return cls(prior, lookup, slope / points.weight.sum())

    def posterior(self, block: Block) -> Posterior:
        moments = self.lookup.interpolate(_at_typical_size(self.prior, block))
        if len(rest := np.flatnonzero(np.isnan(moments[0]))):
            moments[:, rest] = in_chunks(partial(_moments, self.prior), block.take(rest))
        shift, sd, root, *likely_se = moments
        noise, none = block.variance, np.empty((0, len(block)))
        likely_noise = noise * likely_se[0] ** 2 if likely_se else noise
        slope = self.slope_per_row * block.weight.sum()
        return Posterior(
            shift * np.sqrt(noise), sd * sd * noise, (root * noise) ** 2, none, slope, likely_noise
        )


def _at_typical_size(prior: MixturePrior, block: Block) -> Block:
    """The x and log se of a row of typical size that has the same posterior, in units of se."""
    if Term.SPREAD_SIZE not in prior.free:
        return block
    typical = replace(block, log_size=np.zeros(len(block)))
    center, spread = center_and_spread(prior.values, block)
    typical_center, typical_spread = center_and_spread(prior.values, typical)
    ratio = typical_spread / spread
    x = typical_center + ratio * (block.x - center)
    return replace(typical, x=x, log_se=block.log_se + np.log(ratio))
