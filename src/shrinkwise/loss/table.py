"""The loss of a fitted table, from sums over its blocks. docs/loss.md derives the formulas."""

import math
from dataclasses import dataclass

import numpy as np

from shrinkwise.arrays import Additive, Floats
from shrinkwise.loss.result import Loss, Reading
from shrinkwise.posterior import Posterior
from shrinkwise.rows.block import Block

MODEL_SHARE = 0.4
LEAST_SHARE = 0.2  # SURE far below zero does not show that a result is exact.
MARGIN = 1.05  # The sd of SURE is itself an estimate.
RIGID_TOLERANCE = 2
DISAGREEMENT = 3  # Standard errors between SURE and the posterior loss that chance may explain.


@dataclass(frozen=True)
class LossSums(Additive):
    """Weighted sums over rows, in standard units. The gap is SURE minus the posterior loss."""

    weight: float
    raw: float
    unbiased: float
    posterior: float
    rows_variance: float  # Var(L | x) if the prior were known.
    stein_variance: float  # The rows' part of the unbiased estimate of E(SURE − L)².
    least_variance: float  # What that comes to when every θ is at the centre.
    gap_variance: float  # Over new θ and new noise, if the prior is right.
    gap_noise: float  # Over new noise alone, whatever the prior.
    pooled: float  # Σ w (se² − variance): the noise that shrinking takes away.
    pooled_square: float
    gram: Floats
    slope: Floats

    @classmethod
    def of(cls, block: Block, posterior: Posterior) -> "LossSums":
        w, variance, noise = block.weight, posterior.variance, posterior.noise
        total, own = variance + posterior.fit_variance, posterior.own_jacobian
        moved, pooled, w2 = posterior.shift**2, noise - variance, w * w
        spread = posterior.square_variance + 4 * variance * posterior.fit_variance
        stiffness = total if own is None else own.full_diagonal()
        factor = posterior.factor if (w == 1).all() else posterior.factor * np.sqrt(w)
        return cls(
            weight=float(w.sum()),
            raw=float(w @ noise),
            unbiased=float(w @ (moved - noise + 2 * stiffness)),
            posterior=float(w @ total),
            rows_variance=float(w2 @ spread),
            stein_variance=float(w2 @ (noise * (4 * moved - 2 * noise) + 4 * stiffness**2)),
            least_variance=float(w2 @ (2 * (noise - 2 * stiffness) ** 2)),
            gap_variance=float(w2 @ (moved - pooled) ** 2),
            gap_noise=float(w2 @ (4 * moved * pooled**2 / noise)),
            pooled=float(w @ np.abs(pooled)),
            pooled_square=float(w2 @ pooled**2),
            gram=factor @ factor.T,
            slope=posterior.slope,
        )


def table_loss(sums: LossSums, unit: float, flexible: bool) -> Loss:
    """Lean on the posterior loss until SURE contradicts it; the interval allows for both."""
    fit_variance = float(sums.slope @ sums.slope)
    posterior_variance = max(sums.rows_variance + 2 * float(np.sum(sums.gram**2)), 0) + fit_variance
    gap = sums.unbiased - sums.posterior
    explained = RIGID_TOLERANCE**2 * min(sums.gap_variance, sums.gap_noise)
    lean = 1 - (explained / gap**2) ** 2 if gap**2 > explained else 0.0
    estimate = max(sums.posterior + lean * gap, LEAST_SHARE * sums.posterior, 0)

    # Stein's estimate holds for any θ but can come out far too small, so it gets two floors.
    modelled = posterior_variance + max(2 * sums.pooled_square - fit_variance, 0)
    floor = max(sums.least_variance, MODEL_SHARE * modelled)
    growth = 1.5 * sums.pooled_square / sums.pooled if sums.pooled else 0.0
    sd = MARGIN * math.sqrt(max(sums.stein_variance, floor))
    readings = [Reading(max(sums.unbiased, 0), sd, growth)]
    notes = []
    if gap**2 > DISAGREEMENT**2 * max(sums.gap_variance, 2 * sums.pooled_square, fit_variance):
        notes.append(
            "The two estimates of the error disagree, so the fitted prior does not describe these "
            "rows well. The overall error allows for that, but each row's sd and interval do not."
        )
    scale = unit**2
    return Loss(
        estimate * scale,
        sums.unbiased * scale,
        sums.posterior * scale,
        sums.raw * scale,
        tuple(notes),
        tuple(reading.scaled(scale) for reading in readings),
    )
