"""The result of shrinking a lazy frame of several outcomes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.engine.model import Model
from shrinkwise.loss import Loss
from shrinkwise.outcomes.assembly import Assembled
from shrinkwise.outcomes.cellwise import CellPosteriors
from shrinkwise.outcomes.ensemble import Ensemble
from shrinkwise.outcomes.final_pass import OutcomeSums, blended
from shrinkwise.results.added import ADDED
from shrinkwise.results.lazy import LazyFit
from shrinkwise.results.lazy_columns import LazyColumns
from shrinkwise.results.several.overview import Overview
from shrinkwise.results.several.together import JointFindings, cell_columns, side_by_side
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.stream import Stream

CELLS_AT_ONCE = 250_000


@LazyFit.register
@dataclass(frozen=True, repr=False)
class LazyJointFit(JointFindings, LazyColumns):
    """A `LazyFit` whose arrays have the shape (rows, outcomes)."""

    summary: Overview
    found: Assembled
    frame: Any
    rows: Stream

    @classmethod
    def of(cls, found: Assembled, frame: Any, rows: Stream, said: Sequence[str]) -> "LazyJointFit":
        sums = rows.total(partial(outcome_sums, found.model))
        return cls(Overview.of(found, sums, said), found, frame, rows)

    def loss_of(self, rows: str, *, chosen: bool | None = None) -> Loss:
        """The loss report of an outcome, or of the rows where this column is true."""
        if isinstance(rows, str) and rows in self.outcomes:
            return self.losses[rows]
        sums = self._marked(rows).total(partial(outcome_sums, self.found.model))
        return self.summary.reckoner.part(sums, chosen)

    def _adding(self, level: float) -> tuple[Callable[[Columns], Any], dict[str, np.ndarray]]:
        work = BatchWork.of(self.found, level)
        empty = {name: np.empty((0, len(self.outcomes))) for name in ADDED}
        empty |= {"status": empty["sd"].astype(str)} if work.status else {}
        return work.columns, side_by_side(self.outcomes, empty)

    def _arrays(self, level: float, *names: str) -> list[Floats]:
        added = [f"{outcome}_{name}" for name in names for outcome in self.outcomes]
        return np.split(np.transpose(self._collected(level, added)), len(names), axis=1)


@dataclass(frozen=True)
class BatchWork:
    """Every batch has the columns `status` if any cell of the table needs them."""

    model: Ensemble
    judges: tuple[Model | None, ...]
    level: float
    above: float | None
    status: bool

    @classmethod
    def of(
        cls, found: Assembled, level: float, above: float | None = None, writing: bool = True
    ) -> "BatchWork":
        if not writing:
            return cls(found.model, (), level, above, False)
        for weight, model in zip(found.model.weights[0], found.model.alone, strict=True):
            if weight:
                model.prepare(level, above)
        status = any(each.census.usable < each.census.rows for each in found.alone)
        return cls(found.model, found.judges(), level, above, status)

    def columns(self, columns: Columns) -> dict[str, np.ndarray]:
        return self(columns)[1]

    def __call__(self, columns: Columns) -> tuple[OutcomeSums, dict[str, np.ndarray]]:
        sums, parts = [], []
        for block in _blocks(columns):
            estimate, sd, own = blended(self.model, rows := self.model.plain(block))
            cells = CellPosteriors(self.model, rows, estimate, lambda: self.judges)
            parts.append(cell_columns(cells, sd, self.level, self.status))
            parts[-1] |= {} if self.above is None else {"p_above": 1 - cells.tails(self.above)[0].T}
            sums.append(own)
        joined = {name: np.vstack([part[name] for part in parts]) for name in parts[0]}
        return sum(sums[1:], sums[0]), side_by_side(self.model.names, joined)


def outcome_sums(model: Ensemble, columns: Columns) -> OutcomeSums:
    first, *rest = (blended(model, model.plain(block)).sums for block in _blocks(columns))
    return sum(rest, first)


def _blocks(columns: Columns) -> list[Columns]:
    step = CELLS_AT_ONCE // len(columns.x)
    return [columns.take(slice(start, start + step)) for start in range(0, len(columns), step)]
