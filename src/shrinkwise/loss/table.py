"""The loss of a fitted table, from sums over its blocks. docs/loss.md derives the formulas."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shrinkwise.arrays import Additive, Floats, Indices
from shrinkwise.loss.result import Loss, Reading
from shrinkwise.posterior import Posterior
from shrinkwise.rows.block import Block

# Constants were chosen on the tuning shapes of benchmarks/shapes.py.
DISAGREEMENT = 3  # Standard errors between SURE and the posterior loss that chance may explain.
BIAS_ABOVE, BIAS_BELOW = 0.25, 0.2  # A good prior's squared bias at one θ, over Var(L | x).
STEIN_MARGIN = 1.05  # The sd of SURE is itself an estimate.


@dataclass(frozen=True)
class LossSums(Additive):
    """Weighted sums over rows, in standard units. The gap is SURE minus the posterior loss."""

    weight: float
    raw: float
    raw_square: float
    unbiased: float
    posterior: float
    rows_variance: float  # Var(L | x) if the prior were known.
    stein_variance: float  # The rows' part of the unbiased estimate of E(SURE − L)².
    least_variance: float  # What that comes to when every θ is at the centre.
    gap_variance: float  # Over new θ and new noise, if the prior is right.
    gap_noise: float  # Over new noise alone, whatever the prior.
    pooled: float  # Σ w (se² − variance): the noise that shrinking takes away.
    pooled_square: float
    se_variance: float  # What the errors of estimated standard errors add to either estimate.
    gram: Floats
    slope: Floats

    @classmethod
    def of(cls, block: Block, posterior: Posterior) -> "LossSums":
        w, variance, noise = block.weight, posterior.variance, posterior.noise
        total, own = variance + posterior.fit_variance, posterior.own_jacobian
        moved, pooled, w2 = posterior.shift**2, noise - variance, w * w
        spread = posterior.square_variance + 4 * variance * posterior.fit_variance
        stiffness = total if own is None else own.full_diagonal()
        stein_floor = 2 * (noise - 2 * stiffness) ** 2
        factor = posterior.factor if (w == 1).all() else posterior.factor * np.sqrt(w)
        own_df = np.inf if block.df is None else np.maximum(block.df - block.prior_df, 1)
        return cls(
            weight=float(w.sum()),
            raw=float(w @ noise),
            raw_square=float(w @ noise**2),
            unbiased=float(w @ (moved - noise + 2 * stiffness)),
            posterior=float(w @ total),
            rows_variance=float(w2 @ spread),
            stein_variance=float(w2 @ (noise * (4 * moved - 2 * noise) + 4 * stiffness**2)),
            least_variance=float(w2 @ stein_floor),
            gap_variance=float(w2 @ (moved - pooled) ** 2),
            gap_noise=float(
                w2 @ (np.maximum(4 * moved, 2 * pooled**2 / noise) * pooled**2 / noise)
            ),
            pooled=float(w @ np.abs(pooled)),
            pooled_square=float(w2 @ pooled**2),
            se_variance=float(w2 @ (stein_floor / own_df)),
            gram=factor @ factor.T,
            slope=posterior.slope,
        )

    def with_pairs(self, covariance: float, stein: float, least: float) -> "LossSums":
        """Add what pairs of different rows contribute to the three variances."""
        return replace(
            self,
            rows_variance=self.rows_variance + covariance,
            stein_variance=self.stein_variance + stein,
            least_variance=self.least_variance + least,
        )

    def with_groups(self, loading: Floats, groups: Indices, w: Floats) -> "LossSums":
        """For rows whose errors share `loading` times one standard normal in each group."""
        own = w * loading**2
        pairs = float(np.sum(np.bincount(groups, own) ** 2) - own @ own)
        return self.with_pairs(2 * pairs, 4 * pairs, 8 * pairs)

    def with_matrices(
        self, shift: Floats, noise: Floats, covariance: Floats, w: Floats
    ) -> "LossSums":
        """For correlated noise, and a posterior covariance that the factor does not hold."""

        def off_diagonal(matrix: Floats) -> float:
            return float(w @ matrix @ w - w**2 @ matrix.diagonal())

        square = off_diagonal(covariance**2)
        stein = off_diagonal(noise * (4 * np.outer(shift, shift) - 2 * noise)) + 4 * square
        return self.with_pairs(2 * square, stein, 2 * off_diagonal((noise - 2 * covariance) ** 2))

    @property
    def gap(self) -> float:
        return self.unbiased - self.posterior

    @property
    def fit_variance(self) -> float:
        return float(self.slope @ self.slope)

    @property
    def posterior_variance(self) -> float:
        """Var(L | x), with the uncertainty of the fit."""
        return max(self.rows_variance + 2 * float(np.sum(self.gram**2)), 0) + self.fit_variance

    @property
    def growth(self) -> float:
        """The se² of the rows that shrinking moves most: one of them misplaced is a large loss."""
        return self.pooled_square / self.pooled if self.pooled else 0.0


class _View(NamedTuple):
    estimate: float
    reading: Reading


def table_loss(sums: LossSums, unit: float, trust: float) -> Loss:
    """`trust`, from 0 to 1, is how sure the rule is that its prior fits the rows."""
    estimate, reading = _whatever_the_prior(sums)
    if trust > 0:
        trusting = _if_the_prior_fits(sums)
        estimate += trust * (trusting.estimate - estimate)
        reading = Reading(*np.add(reading, trust * np.subtract(trusting.reading, reading)).tolist())
    below, above = (math.sqrt(sd**2 + sums.se_variance) for sd in (reading.below, reading.above))
    reading = reading._replace(below=below, above=above)
    notes = []
    chance = max(sums.gap_variance, 2 * sums.pooled_square, sums.fit_variance)
    # On a huge table, a gap can be certain and still too small to matter.
    if abs(sums.gap) > max(DISAGREEMENT * math.sqrt(chance), 0.03 * sums.posterior):
        notes.append(
            "The two estimates of the error (SURE and the posterior loss) disagree, so the fitted "
            "prior does not describe these rows well. The overall error allows for that, but each "
            "row's sd and interval do not."
        )
    scale = unit**2
    figures = (scale * value for value in (estimate, sums.unbiased, sums.posterior, sums.raw))
    return Loss(*figures, notes=tuple(notes), reading=reading.scaled(scale))


def _whatever_the_prior(sums: LossSums) -> _View:
    """The range is SURE's. The estimate leaves the posterior loss once SURE contradicts it."""
    lean = _contradiction(sums.gap, 4 * min(sums.gap_variance, sums.gap_noise))
    # SURE far below zero does not show that a result is exact.
    estimate = max(sums.posterior + lean * sums.gap, 0.2 * sums.posterior, 0)
    # Stein's estimate of SURE's variance can come out far too small, so it gets two floors.
    modelled = sums.posterior_variance + max(2 * sums.pooled_square - sums.fit_variance, 0)
    sd = STEIN_MARGIN * math.sqrt(max(sums.stein_variance, sums.least_variance, 0.4 * modelled))
    return _View(estimate, Reading(max(sums.unbiased, 0), sd, sd, 1.5 * sums.growth))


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
    return _View(estimate, Reading(estimate, math.sqrt(below), math.sqrt(above), growth))


def _contradiction(gap: float, tolerated: float) -> float:
    """0 while gap² is within what is tolerated, then rising quickly to 1."""
    return 1 - (tolerated / gap**2) ** 2 if gap**2 > tolerated else 0.0
