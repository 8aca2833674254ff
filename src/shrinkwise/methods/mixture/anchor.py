"""Where a lattice is pinned. It follows the rows, so SURE needs its derivative in x."""

from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.rows.block import Block

REACH = 3.0  # In typical se. A row beyond this pulls no harder than one at it.


@dataclass(frozen=True)
class Anchor:
    """A smooth, robust mean: the root of Σ (x − value)/(√((x − value)² + REACH²)·(se² + floor))."""

    value: float
    floor: float
    pull_slope: float

    @classmethod
    def of(cls, points: Block, floor: float) -> "Anchor":
        from scipy.optimize import brentq

        x, weight = points.x, points.weight / (points.variance + floor)

        def pull(value: float) -> float:
            return float(weight @ ((x - value) / np.hypot(x - value, REACH)))

        margin = 1 + np.abs(x).max() * 1e-9
        value = brentq(pull, x.min() - margin, x.max() + margin, xtol=1e-13, maxiter=1000)
        return cls(value, floor, float(weight @ np.hypot(x - value, REACH) ** -3))

    def gradient(self, block: Block) -> Floats:
        """se² · ∂value/∂x."""
        share = block.variance / (block.variance + self.floor)
        return share / (self.pull_slope * np.hypot(block.x - self.value, REACH) ** 3)


@dataclass(frozen=True)
class Anchoring:
    """How a fit's parameters and its objective change as its anchor moves."""

    anchor: Anchor
    response: Floats
    slope: float
