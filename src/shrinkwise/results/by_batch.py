"""What each row of a stream gets, a batch at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.engine.out_of_core import PlacedBatch, Streamed
from shrinkwise.results.added import added_columns, marks_of, raw_columns
from shrinkwise.results.decisions import Common, draw
from shrinkwise.results.robust import RobustRule
from shrinkwise.rows.sampling import WIDE_BLOCK, Roll, sample_of


def has_status(found: Streamed) -> bool:
    """Every batch has that column if any row of the table needs it."""
    return found.has_gaps or found.trained.census.usable < found.trained.census.rows


def batch_results(batch: PlacedBatch, level: float, status: bool) -> dict[str, np.ndarray]:
    marks = marks_of(batch.columns, batch.placer.gaps(batch.columns)[0]) if status else None
    added = added_columns(batch.scored.sd, batch.joint, batch.signs.lfsr, marks, level)
    return raw_columns(batch.columns.derived, batch.placer.model.shown) | added


def stacked(parts: Sequence[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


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
