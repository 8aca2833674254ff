"""The loss report."""

import math
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

from scipy.special import ndtri

from shrinkwise.core.errors import tail_probability


class Band(NamedTuple):
    """Where the realised loss L lies.

    A large loss is harder to pin down: past `center`, the variance is above² + growth·(L − center).
    """

    center: float
    below: float
    above: float
    growth: float = 0.0

    def interval(self, tail: float) -> tuple[float, float]:
        """All L ≥ 0 that are within z standard deviations of the centre."""
        z = -float(ndtri(tail))
        skew = self.growth * z * z / 2
        reach = skew + math.hypot(z * self.above, skew)
        return max(0.0, self.center - z * self.below), max(0.0, self.center + reach)

    def scaled(self, scale: float) -> "Band":
        return Band(*(scale * part for part in self))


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
    _: KW_ONLY
    band: Band = field(repr=False)
    notes: tuple[str, ...] = ()

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """A range for the realised L, which always holds `estimate`."""
        low, high = self.band.interval(tail_probability(level))
        return min(low, self.estimate), max(high, self.estimate)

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


def total_loss(losses: list[Loss]) -> Loss:
    """The loss of independent tables together."""

    def total(name: str) -> Any:
        values = [getattr(loss, name) for loss in losses]
        return None if None in values else sum(values)

    centers, belows, aboves, growths = zip(*(loss.band for loss in losses), strict=True)
    band = Band(sum(centers), math.hypot(*belows), math.hypot(*aboves), max(growths))
    return Loss(*map(total, ("estimate", "unbiased", "posterior", "raw")), band=band)
