"""The result of shrinking a lazy frame of several outcomes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shrinkwise.core.arrays import Additive, Floats, Mask
from shrinkwise.engine.model import Model
from shrinkwise.loss import Loss
from shrinkwise.outcomes.assembly import Assembled
from shrinkwise.outcomes.cellwise import CellPosteriors
from shrinkwise.outcomes.final_pass import Blended, blended
from shrinkwise.outcomes.in_passes import Aligner, JointStream, JointSums
from shrinkwise.results.added import ADDED
from shrinkwise.results.by_batch import stacked
from shrinkwise.results.lazy import LazyFit
from shrinkwise.results.lazy_columns import LazyColumns
from shrinkwise.results.picking import Sure
from shrinkwise.results.several.overview import Overview
from shrinkwise.results.several.together import JointFindings, cell_columns, side_by_side
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.source import Rows
from shrinkwise.rows.stream import Stream


@dataclass(frozen=True, repr=False)
class JointSummary(JointFindings):
    """All that is kept of a streamed command's table."""

    summary: Overview
    found: Assembled


@LazyFit.register
@dataclass(frozen=True, repr=False)
class LazyJointFit(JointSummary, LazyColumns):
    """A `LazyFit` whose arrays have the shape (rows, outcomes)."""

    stream: JointStream
    frame: Any
    rows: Stream

    @classmethod
    def of(
        cls, stream: JointStream, frame: Any, rows: Stream, said: Sequence[str]
    ) -> "LazyJointFit":
        sums = stream.exact or stream.settled(rows.total(stream.aligner.sums))
        return cls(Overview.of(stream.found, sums, said), stream.found, stream, frame, rows)

    def discoveries(self, false_sign_rate: float = 0.05, side: str = "both") -> Mask:
        work = BatchWork.of(self.stream, None).with_discoveries(self.rows, false_sign_rate, side)
        return np.vstack(self.rows.total(work.selected))

    def loss_of(self, rows: str, *, chosen: bool | None = None) -> Loss:
        """The loss report of an outcome, or of the rows where this column is true."""
        if isinstance(rows, str) and rows in self.outcomes:
            return self.losses[rows]
        sums = self.stream.settled(self._marked(rows).total(self.stream.aligner.sums))
        return self.summary.reckoner.part(sums, chosen)

    def _adding(self, level: float) -> tuple[Callable[[Columns], Any], dict[str, np.ndarray]]:
        work = BatchWork.of(self.stream, level)
        empty = {name: np.empty((0, len(self.outcomes))) for name in ADDED}
        empty |= {"status": empty["sd"].astype(str)} if work.status else {}
        return work.columns, side_by_side(self.outcomes, empty)

    def _arrays(self, level: float, *names: str) -> list[Floats]:
        added = [f"{outcome}_{name}" for name in names for outcome in self.outcomes]
        return np.split(np.transpose(self._collected(level, added)), len(names), axis=1)


@dataclass(frozen=True)
class Discovered(Additive):
    """The cells of each outcome, the rows with any, the sum of their lfsr, and their loss."""

    by_outcome: np.ndarray
    rows: int
    wrong: float
    loss: JointSums


@dataclass(frozen=True)
class CellTally(Additive):
    """`discovered` is 0 if that was not asked for."""

    sums: JointSums
    discovered: Any


@dataclass(frozen=True)
class BatchWork:
    """With no `level` it makes no columns. All batches have a `status` if any cell needs it."""

    aligner: Aligner
    judges: tuple[Model | None, ...]
    level: float | None
    above: float | None
    status: bool
    sure: Sure | None = None

    @classmethod
    def of(
        cls,
        stream: JointStream,
        level: float | None,
        above: float | None = None,
        signs: bool = True,
    ) -> "BatchWork":
        found = stream.found
        for weight, model in zip(found.model.weights[0], found.model.alone, strict=True):
            if weight and level:
                model.prepare(level, above)
        status = any(each.census.usable < each.census.rows for each in found.alone)
        return cls(stream.aligner, found.judges() if signs else (), level, above, status)

    def with_discoveries(self, rows: Rows, false_sign_rate: float, side: str) -> "BatchWork":
        counts = rows.total(partial(self._counts, side))
        return replace(self, sure=Sure.of_counts(counts, false_sign_rate, side))

    def _blocks(self, columns: Columns) -> Iterator[tuple[CellPosteriors, Blended, Mask]]:
        model = self.aligner.model
        for rows in map(self.aligner, self.aligner.blocks(columns)):
            found = blended(model, rows)
            cells = CellPosteriors(model, rows, found.estimate, lambda: self.judges)
            yield cells, found, rows.columns.missing

    def _counts(self, side: str, columns: Columns) -> Any:
        return sum(Sure.counts(cells.signs, gone, side) for cells, _, gone in self._blocks(columns))

    def selected(self, columns: Columns) -> list[Mask]:
        assert self.sure is not None
        return [self.sure.among(cells.signs, gone).T for cells, _, gone in self._blocks(columns)]

    def columns(self, columns: Columns) -> dict[str, np.ndarray]:
        return self(columns)[1]

    def __call__(self, columns: Columns) -> tuple[CellTally, dict[str, np.ndarray]]:
        tallies, usual, asked = [], [], []
        for cells, found, missing in self._blocks(columns):
            own: dict[str, Any] = {}
            if self.level and self.above is not None:
                own["p_above"] = 1 - cells.tails(self.above)[0]
            if self.sure:
                own["selected"] = self.sure.among(cells.signs, missing)
                own |= self.sure.to_columns(cells.signs, missing)
            discovered = self._discovered(cells, own["selected"]) if self.sure else 0
            tallies.append(CellTally(self.aligner.summed(cells.rows, found.sums), discovered))
            if self.level:
                usual.append(cell_columns(cells, found.sd, self.level, self.status))
                asked.append({name: values.T for name, values in own.items()})
        added: dict[str, np.ndarray] = {}
        for parts in (usual, asked) if self.level else ():
            added |= side_by_side(self.aligner.model.names, stacked(parts))
        return sum(tallies[1:], tallies[0]), added

    def _discovered(self, cells: CellPosteriors, chosen: Mask) -> Discovered:
        columns, touched = cells.rows.columns, np.flatnonzero(chosen.any(axis=0))
        some = touched if len(touched) else np.arange(1)  # One of no weight stands in.
        weights = columns.loss_weights(chosen & columns.usable)[:, some]
        loss = self.aligner.summed(cells.rows.take(some).weighted(weights))
        return Discovered(
            chosen.sum(axis=1), len(touched), float(cells.signs.lfsr[chosen].sum()), loss
        )
