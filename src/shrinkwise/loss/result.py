"""The loss report."""

import math
from dataclasses import dataclass, field

from scipy.special import ndtri

from shrinkwise.errors import tail_probability


@dataclass(frozen=True)
class Reading:
    """One view of where the realised loss L lies.

    A larger loss is harder to pin down: above `center`, the variance is sd² + growth (L − center).
    """

    center: float
    sd: float
    growth: float = 0.0

    def interval(self, tail: float) -> tuple[float, float]:
        """All L ≥ 0 that are within z standard deviations of the centre."""
        z = -float(ndtri(tail))
        skew = self.growth * z * z / 2
        reach = skew + math.hypot(z * self.sd, skew)
        return max(0.0, self.center - z * self.sd), max(0.0, self.center + reach)

    def scaled(self, scale: float) -> "Reading":
        return Reading(self.center * scale, self.sd * scale, self.growth * scale)


@dataclass(frozen=True)
class Loss:
    """How wrong a result is: estimates of L = Σ w (estimate − θ)² for the data at hand.

    Attributes:
        estimate: The best estimate of L. It is never negative.
        unbiased: Stein's unbiased estimate (SURE), through everything that was fitted.
        posterior: The posterior expected loss, or None where there is no marginal.
        raw: Σ w se², the expected loss of not shrinking.
        notes: What to distrust about these figures.
    """

    estimate: float
    unbiased: float | None
    posterior: float | None
    raw: float
    notes: tuple[str, ...] = ()
    readings: tuple[Reading, ...] = field(default=(), repr=False)

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """A range for the realised L, which always holds `estimate`."""
        tail = tail_probability(level)
        lows, highs = zip(*(reading.interval(tail) for reading in self.readings), strict=True)
        return min(*lows, self.estimate), max(*highs, self.estimate)

    def to_dict(self, level: float = 0.95) -> dict[str, float | None]:
        lower, upper = self.interval(level)
        return {
            "estimate": self.estimate,
            "lower": lower,
            "upper": upper,
            "unbiased": self.unbiased,
            "posterior": self.posterior,
            "raw": self.raw,
        }
