"""A table's loss and its range, from its sums. docs/loss.md derives the formulas."""

import math
from typing import NamedTuple

import numpy as np

from shrinkwise.loss.figures import Band, Loss
from shrinkwise.loss.sums import LossSums

# Constants were chosen on the tuning shapes of benchmarks/shapes.py.
DISAGREEMENT = 3  # Standard errors between SURE and the posterior loss that chance may explain.
BIAS_ABOVE, BIAS_BELOW = 0.25, 0.2  # A good prior's squared bias at one θ, over Var(L | x).
SKEWED_MARGIN = 1.07  # On the tuning shapes of benchmarks/count_shapes.py.
STEIN_MARGIN = 1.05  # The sd of SURE is itself an estimate.


class _View(NamedTuple):
    estimate: float
    band: Band


def table_loss(sums: LossSums, unit: float, trust: float, skewed: bool = False) -> Loss:
    """`trust`, from 0 to 1, is how sure the rule is that its prior fits the rows.

    The loss of counts is `skewed`: a row's noise grows with its true value, so a few rows hold it.
    """
    estimate, band = _whatever_the_prior(sums)
    if trust > 0:
        trusting = _if_the_prior_fits(sums)
        estimate += trust * (trusting.estimate - estimate)
        band = Band(*np.add(band, trust * np.subtract(trusting.band, band)).tolist())
    below, above = (math.sqrt(sd**2 + sums.se_variance) for sd in (band.below, band.above))
    band = band._replace(below=below, above=above)
    if skewed and sums.posterior > 0:
        growth = band.growth + sums.posterior_variance / sums.posterior
        band = band._replace(below=SKEWED_MARGIN * below, growth=growth)
    notes = []
    chance = max(sums.gap_variance, 2 * sums.pooled_square, sums.fit_variance)
    # On a huge table, a gap can be certain and still too small to matter.
    if abs(sums.gap) > max(DISAGREEMENT * math.sqrt(chance), 0.03 * sums.posterior):
        notes.append(
            "The two estimates of the error (with and without the prior) disagree, so the fitted "
            "prior does not describe these rows well. The overall error allows for that, but each "
            "row's sd and interval do not."
        )
    scale = unit**2
    figures = (scale * value for value in (estimate, sums.unbiased, sums.posterior, sums.raw))
    return Loss(*figures, notes=tuple(notes), band=band.scaled(scale))


def _whatever_the_prior(sums: LossSums) -> _View:
    """The range is SURE's. The estimate leaves the posterior loss once SURE contradicts it."""
    lean = _contradiction(sums.gap, 4 * min(sums.gap_variance, sums.gap_noise))
    # SURE far below zero does not show that a result is exact.
    estimate = max(sums.posterior + lean * sums.gap, 0.2 * sums.posterior, 0)
    # Stein's estimate of SURE's variance can come out far too small, so it gets two floors.
    modelled = sums.posterior_variance + max(2 * sums.pooled_square - sums.fit_variance, 0)
    sd = STEIN_MARGIN * math.sqrt(max(sums.stein_variance, sums.least_variance, 0.4 * modelled))
    return _View(estimate, Band(max(sums.unbiased, 0), sd, sd, 1.5 * sums.growth))


def _if_the_prior_fits(sums: LossSums) -> _View:
    """The gap is a noisy measurement of the posterior loss's bias, so it is shrunk in its turn."""
    gap, variance = sums.gap, sums.posterior_variance
    # With equal errors the fit has already used up most of the gap's noise.
    evenness = (sums.raw**2 / (sums.weight * sums.raw_square)) ** 4 if sums.raw else 0.0
    noise = sums.gap_variance * (1 - 0.85 * evenness)
    bias = (BIAS_ABOVE if gap > 0 else BIAS_BELOW) * variance
    contradiction = _contradiction(gap, 16 * sums.gap_variance)
    lean = max(bias / (bias + noise or 1), contradiction)
    estimate = max(sums.posterior + lean * gap, (0.72 - 0.5 * contradiction) * sums.posterior)
    below = variance + 1.7 * lean * noise
    above = below + 0.05 * variance + 2.3 * lean * (1 - lean) * max(gap, 0) ** 2
    growth = 1.4 * sums.growth + 0.85 * sums.gap_variance / (sums.pooled or 1)
    return _View(estimate, Band(estimate, math.sqrt(below), math.sqrt(above), growth))


def _contradiction(gap: float, tolerated: float) -> float:
    """0 while gap² is within what is tolerated, then rising quickly to 1."""
    return 1 - (tolerated / gap**2) ** 2 if gap**2 > tolerated else 0.0
