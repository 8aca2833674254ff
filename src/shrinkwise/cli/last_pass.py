"""The last pass of a streamed command: each batch's results, written as they come."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from shrinkwise.cli.arguments import Assignment
from shrinkwise.cli.jobs import Task
from shrinkwise.cli.outputs import Outputs, with_added
from shrinkwise.cli.portions import levels
from shrinkwise.core.arrays import Additive
from shrinkwise.core.threads import read_ahead
from shrinkwise.files.convention import Convention
from shrinkwise.files.table import Table
from shrinkwise.files.write import Format, write_batches
from shrinkwise.results.by_batch import stacked
from shrinkwise.rows.arm_survey import ArmSurvey
from shrinkwise.rows.arms import survey_arms
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.frames import STREAMED_CONTEXT, Read, batch_columns
from shrinkwise.rows.runners import Partition
from shrinkwise.rows.stream import ByKey, rows_a_batch

COLUMNS_AN_OUTCOME = 8  # In the output.
PARQUET = Format("parquet")


@dataclass(frozen=True)
class Reader:
    roles: Assignment
    convention: Convention
    read: Read

    def columns(self, arms: ArmSurvey | None, frame: pl.DataFrame) -> Columns:
        """`arms` is the survey of a table of two arms."""
        table = Table(frame, self.convention)
        context = {k: v for k, v in self.roles.context(table).items() if k in STREAMED_CONTEXT}
        if each := [own.measurements(table) for own in self.roles.outcomes.values()]:
            return batch_columns(self.read, [each[0] | context, *each[1:]])
        given = {k: v for k, v in self.roles.measurements(table).items() if k != "per"}
        return batch_columns(self.read, given | context | ({"survey": arms} if arms else {}))

    def survey(self, frame: pl.DataFrame) -> ArmSurvey:
        return survey_arms(self.roles.measurements(Table(frame, self.convention)))

    def tables(self, frame: pl.DataFrame) -> dict[str | None, tuple[Any, pl.DataFrame]]:
        """Each level of --by, with the places of its rows and those rows."""
        if (by := self.roles.source.by) is None:
            return {None: (None, frame)}
        each = levels(Table(frame, self.convention), by)
        return {level: (rows, frame[rows]) for level, rows in each.items()}


@dataclass
class Progress(Additive):
    """What each level's task has found so far, and the formulas that were made text."""

    found: ByKey = field(default_factory=ByKey)
    formulas: int = 0


@dataclass(frozen=True)
class LastPass:
    """For each level, `converts` reads its rows, and `starts` counts them before each partition."""

    reader: Reader
    tasks: dict[str | None, Task]
    converts: dict[str | None, Callable[[pl.DataFrame], Columns]]
    starts: dict[str | None, dict[int, int]]
    status: bool
    outputs: Outputs
    form: Format

    def _batch(self, tally: Progress, before: dict[Any, int], frame: pl.DataFrame) -> pl.DataFrame:
        parts, places = [], []
        for level, (rows, own) in self.reader.tables(frame).items():
            columns = replace(self.converts[level](own), start=before[level])
            table = Table(own, self.reader.convention)
            found, added = self.tasks[level](table, columns, self.status)
            tally.found.merge(level, found)
            before[level] += len(columns)
            parts.append(added)
            places.append(rows)
        if not self.outputs.output:
            return frame
        if len(parts) > 1:
            order = np.argsort(np.concatenate(places))
            added = {name: values[order] for name, values in stacked(parts).items()}
        given = Table(frame, self.reader.convention).for_output(typed=not self.form.is_text)
        frame = with_added(given, added)
        frame, formulas = self.outputs.guarded(frame) if self.form.is_text else (frame, 0)
        tally.formulas += formulas
        return frame

    def frames(self, partition: Partition, tally: Progress) -> Iterator[pl.DataFrame]:
        """The `tally` grows as they are made."""
        roles = self.reader.roles
        in_context = roles.streams_context
        step = rows_a_batch(
            COLUMNS_AN_OUTCOME * (len(roles.outcomes) + 2 * in_context) + 2 * self.outputs.draws
        )
        sliced = replace(partition, batches=partial(_in_slices, partition.batches, step))
        before = {level: starts.get(partition.number, 0) for level, starts in self.starts.items()}
        return read_ahead(sliced.read(partial(self._batch, tally, before), None))

    def tally(self, partitions: Iterable[Partition]) -> Progress:
        tally = Progress()
        for partition in partitions:
            deque(self.frames(partition, tally), maxlen=0)
        return tally

    def write_parts(self, folder: Path, partitions: Iterable[Partition]) -> Progress:
        tally = Progress()
        for partition in partitions:
            path = folder / f"part-{partition.number:06d}.parquet"
            write_batches(self.frames(partition, tally), path, PARQUET)
        return tally


def _in_slices(batches: Callable[..., Any], step: int, names: Any) -> Iterator[pl.DataFrame]:
    return (piece for frame in batches(names) for piece in frame.iter_slices(step))
