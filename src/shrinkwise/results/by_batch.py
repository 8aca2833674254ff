"""What is asked of each row of a stream beyond its estimate, a batch at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.engine.out_of_core import PlacedBatch, Streamed
from shrinkwise.results.decisions import Common, draw
from shrinkwise.results.robust import RobustRule
from shrinkwise.rows.sampling import WIDE_BLOCK, Roll, sample_of


def chance_above(value: float, batch: PlacedBatch) -> Floats:
    return 1 - batch.joint.tails(value, np.arange(len(batch.columns)))[0]


@dataclass(frozen=True)
class Drawer:
    """Draws in which the batches share the errors of the fit and of the groups."""

    count: int
    common: Common

    @classmethod
    def of(cls, found: Streamed, count: int, rng: Any) -> "Drawer":
        return cls(count, Common.of(found.factored, count, np.random.default_rng(rng)))

    def __call__(self, batch: PlacedBatch) -> Floats:
        rng = np.random.default_rng([self.common.seed, 1, batch.columns.start])
        values = draw(batch.joint, np.arange(len(batch.columns)), self.count, rng, self.common)
        return batch.placer.model.shown(values)


def robust_rule(found: Streamed, level: float) -> RobustRule:
    rows = found.rows
    if found.trained.model.likelihood.link_name:  # A count's se is known once it is scored.
        rows = rows.mapped(found.placer.with_se)
    return RobustRule.of(rows, sample_of(rows, rows.total(Roll.of, WIDE_BLOCK)), level)
