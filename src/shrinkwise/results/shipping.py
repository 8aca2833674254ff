"""What is at stake in shipping a row."""

from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Floats, Mask
from shrinkwise.engine.joint import Joint


@dataclass(frozen=True, eq=False)
class Stakes:
    """For each row, against a threshold t. For ratios, the figures are in logs.

    Attributes:
        gain: E(θ − t), the expected gain of shipping it.
        cost_if_shipped: E(t − θ)₊, the expected cost of shipping it wrongly.
        cost_if_dropped: E(θ − t)₊, that of dropping it wrongly.
        ship: Whether shipping is the better choice. A missing row is never shipped.
    """

    gain: Floats
    cost_if_shipped: Floats
    cost_if_dropped: Floats
    ship: Mask

    def to_columns(self) -> dict[str, Floats]:
        return {
            name: getattr(self, name) for name in ("gain", "cost_if_shipped", "cost_if_dropped")
        }

    def costs(self, missing: Mask) -> Floats:
        """Of the wrong choices among the shipped rows, and among the dropped ones."""
        return np.array(
            [
                self.cost_if_shipped[self.ship].sum(),
                self.cost_if_dropped[~self.ship & ~missing].sum(),
            ]
        )


def stakes(joint: Joint, threshold: float) -> Stakes:
    gain = joint.estimate - threshold
    below, above = joint.ask(lambda law: law.beyond(threshold), np.arange(len(gain)))
    # The two costs differ by the gain, so only the smaller, which is the surer, is taken.
    either = np.where(gain > 0, below, above)
    ship = (gain > 0) & ~joint.placed.columns.missing
    return Stakes(gain, either + np.maximum(-gain, 0), either + np.maximum(gain, 0), ship)
