"""The loss of rows of like precision, from their sums. docs/loss.md derives the formulas."""

import math
from typing import NamedTuple

import numpy as np

from shrinkwise.core import constants as c
from shrinkwise.loss.figures import Band
from shrinkwise.loss.sums import LossSums

DISAGREEMENT = 3  # Standard errors between SURE and the posterior loss that chance may explain.


class View(NamedTuple):
    estimate: float
    band: Band


def of_fixed_rows(sums: LossSums, trust: float, skewed: bool) -> View:
    """`trust`, from 0 to 1, is how sure the rule is that its prior fits the rows.

    The loss of counts is `skewed`: a row's noise grows with its true value, so a few rows hold it.
    """
    estimate, band = _whatever_the_prior(sums)
    if trust > 0:
        trusting = _if_the_prior_fits(sums)
        estimate += trust * (trusting.estimate - estimate)
        band = Band(*np.add(band, trust * np.subtract(trusting.band, band)).tolist())
    below, above = (math.sqrt(sd**2 + sums.se_variance) for sd in (band.below, band.above))
    if not skewed:
        return View(estimate, band._replace(below=below, above=above))
    growth = band.growth + c.SKEWED_GROWTH * sums.typical_term
    return View(estimate, Band(band.center, c.SKEWED_MARGIN * below, above, growth))


def of_chosen_rows(sums: LossSums) -> View:
    """Only the posterior holds for rows that were chosen by their values."""
    estimate, sd = max(sums.posterior, 0), c.CHOSEN_MARGIN * math.sqrt(sums.posterior_variance)
    return View(estimate, Band(estimate, sd, sd, c.CHOSEN_GROWTH * sums.typical_term))


def disagree(sums: LossSums) -> bool:
    """Whether the estimates with and without the prior differ by more than chance allows."""
    chance = max(sums.gap_variance, 2 * sums.pooled_square, sums.fit_variance)
    # On a huge table, a gap can be certain and still too small to matter.
    return abs(sums.gap) > max(DISAGREEMENT * math.sqrt(chance), 0.03 * sums.posterior)


def _whatever_the_prior(sums: LossSums) -> View:
    """The range is SURE's. The estimate leaves the posterior loss once SURE contradicts it."""
    noise = min(sums.gap_variance, sums.gap_noise)
    lean = _contradiction(sums.gap, c.LEAVES_POSTERIOR_AT * noise)
    # SURE far below zero does not show that a result is exact.
    estimate = max(sums.posterior + lean * sums.gap, 0.2 * sums.posterior, 0)
    # Stein's estimate of SURE's variance can come out far too small, so it gets two floors.
    modelled = sums.posterior_variance + max(2 * sums.pooled_square - sums.fit_variance, 0)
    variance = max(sums.stein_variance, sums.least_variance, c.STEIN_FLOOR * modelled)
    sd = c.STEIN_MARGIN * math.sqrt(variance)
    return View(estimate, Band(max(sums.unbiased, 0), sd, sd, c.STEIN_GROWTH * sums.growth))


def _if_the_prior_fits(sums: LossSums) -> View:
    """The gap is a noisy measurement of the posterior loss's bias, so it is shrunk in its turn."""
    gap, variance = sums.gap, sums.posterior_variance
    # With equal errors the fit has already used up most of the gap's noise.
    evenness = (sums.raw**2 / (sums.weight * sums.raw_square)) ** 4 if sums.raw_square else 0.0
    noise = sums.gap_variance * (1 - c.USED_UP * evenness)
    bias = (c.BIAS_ABOVE if gap > 0 else c.BIAS_BELOW) * variance
    contradiction = _contradiction(gap, c.CONTRADICTED_AT * sums.gap_variance)
    lean = max(bias / (bias + noise or 1), contradiction)
    least = (c.LEAST_SHARE_KEPT - 0.5 * contradiction) * sums.posterior
    estimate = max(sums.posterior + lean * gap, least)
    below = variance + c.LEAN_VARIANCE * lean * noise
    above = below + c.EXTRA_ABOVE * variance + c.GAP_ABOVE * lean * (1 - lean) * max(gap, 0) ** 2
    growth = c.GROWTH * sums.growth + c.GROWTH_BY_GAP * sums.gap_variance / (sums.pooled or 1)
    growth *= 1 + c.GROWTH_IF_FEW * max(1 - evenness, 0) / (sums.rows + 10)
    return View(estimate, Band(estimate, math.sqrt(below), math.sqrt(above), growth))


def _contradiction(gap: float, tolerated: float) -> float:
    """0 while gap² is within what is tolerated, then rising quickly to 1."""
    return 1 - (tolerated / gap**2) ** 2 if gap**2 > tolerated else 0.0
