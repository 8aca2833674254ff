"""A rule's posterior by interpolation, for tables so large that its kernel is too slow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.posterior import Posterior
from shrinkwise.likelihoods.charted import Charted, Frame
from shrinkwise.methods.base import Prior, Rule, Sample
from shrinkwise.methods.mixture.terms import CURVED, Term, center_and_spread
from shrinkwise.rows.block import Block

TOLERANCE = 3e-3  # Of the guide's sd, up to a million rows. Beyond, sums of the errors would show.
LEAST_GUIDE_SD = 0.3  # In typical se.
SLOPE_ROWS = 1500


@dataclass(frozen=True)
class Guide(Frame):
    """A rough posterior. Tables hold only what differs from it, in units of its sd.

    `trend` holds the leading prior's terms in size, about its `center`.
    """

    mean: float
    variance: float
    center: float = 0.0
    trend: Floats | None = None

    @classmethod
    def of(cls, prior: Prior, sample: Sample, trends: Sequence[Floats]) -> "Guide":
        """`trends` are the coefficients of the priors, with the leader's first."""
        units, likelihood = sample.units, sample.likelihood
        least = LEAST_GUIDE_SD * likelihood.typical_row(sample.points, 0.0)[1]
        moments = (prior.mean - units.origin) / units.unit, max(prior.sd / units.unit, least) ** 2
        in_size = np.isin(np.arange(len(Term)), CURVED)
        guide = cls(likelihood, any(values[in_size].any() for values in trends), *moments)
        if likelihood.link_name or not trends[0][in_size].any():
            return guide
        return replace(guide, center=trends[0][Term.CENTER], trend=trends[0] * in_size)

    def flattened(self, block: Block, back: bool = False) -> Block:
        if self.trend is None:
            return block
        shift, spread = center_and_spread(self.trend, block)
        apart, ratio = block.x - self.center, spread if back else 1 / spread
        x = self.center + (shift + apart * ratio if back else (apart - shift) * ratio)
        return replace(
            block, x=x, variance=block.variance * ratio**2, log_se=block.log_se + np.log(ratio)
        )

    def at(self, block: Block) -> tuple[Floats, Floats]:
        if self.trend is None:
            return self.likelihood.guide(block, self.mean, self.variance)
        shift, spread = center_and_spread(self.trend, block)
        mean = self.center + shift + spread * (self.mean - self.center)
        return self.likelihood.guide(block, mean, self.variance * spread**2)


def _moments(rule: Rule, guide: Guide, block: Block) -> Floats:
    """The mean, the sd and that of the squared error; then the noise, and what counts add."""
    posterior, (mean, sd) = rule.posterior(block), guide.at(block)
    parts = [
        (block.x - mean + posterior.shift) / sd,
        np.sqrt(np.maximum(posterior.variance + posterior.fit_variance, 0)) / sd,
        np.sqrt(posterior.square_variance) / sd**2,
    ]
    if block.df is not None or posterior.correction is not None:
        parts.append(np.log(posterior.noise / block.variance + 1e-300))
    if posterior.correction is not None:
        parts.append(posterior.correction / posterior.noise)
    return np.array(parts)


@dataclass(frozen=True)
class Tabulated:
    """The fit's uncertainty is folded into each row's variance, and its slope is shared evenly."""

    rule: Rule
    guide: Guide
    chart: Charted
    slope_per_row: Floats

    @classmethod
    def of(cls, rule: Rule, guide: Guide, sample: Sample) -> "Tabulated":
        assert sample.pilot is not None
        pilot = replace(sample.pilot, widening=None)
        tolerance = TOLERANCE * np.clip((1e6 / sample.rows) ** 0.5, 0.15, 1)
        moments = partial(_moments, rule, guide)
        chart = Charted.of(moments, guide, pilot, tolerance)
        some = pilot.take(slice(None, None, 1 + len(pilot) // SLOPE_ROWS))
        slope = sum(rule.posterior(chunk).slope for chunk in some.chunks(rule.rows_at_once))
        return cls(rule, guide, chart, slope / some.weight.sum())

    def posterior(self, block: Block) -> Posterior:
        moments = partial(_moments, self.rule, self.guide)
        gap, sd, root, *more = self.chart.completed(moments, replace(block, widening=None))
        mean, unit = self.guide.at(block)
        noise = block.variance * np.exp(more[0]) if more else block.variance
        return Posterior(
            mean - block.x + gap * unit,
            (sd * unit) ** 2,
            (root * unit**2) ** 2,
            np.empty((0, len(block))),
            self.slope_per_row * block.weight.sum(),
            noise,
            correction=more[1] * noise if len(more) > 1 else None,
        )
