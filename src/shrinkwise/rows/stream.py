"""Rows that are never all in memory: partitions, each of which yields frames when it is read."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

from shrinkwise.core.arrays import Additive
from shrinkwise.core.errors import InputError
from shrinkwise.core.threads import read_ahead
from shrinkwise.rows.columns import BadRows, Columns
from shrinkwise.rows.runners import Partition, Runner
from shrinkwise.rows.source import BLOCK_ROWS, MemoryRows, Rows

T = TypeVar("T")
BATCH_ROWS, BATCH_VALUES = 1 << 19, 1 << 22
#: The keywords, options and questions that cannot stream.
NEED_ALL_ROWS = frozenset({
    "cov", "neighbors", "id", "learner", "outcome", "combine", "ranks", "best", "prob_best",
    "regret", "against_best", "benchmark", "benchmark_weights", "benchmark_by",
})  # fmt: skip


def rows_a_batch(width: int) -> int:
    return min(max(BATCH_VALUES // max(width, 1), 1024), BATCH_ROWS)


def needing_all_rows(given: Iterable[str]) -> list[str]:
    """Those of these keywords or options that cannot stream."""
    return [name for name in given if name in NEED_ALL_ROWS]


@dataclass(frozen=True)
class SharedPass:
    """One reading of some partitions, for tables whose rows lie mixed in them.

    `split` gives each table's rows of a frame, with their places. Each of the `tasks` takes a
    table's rows and how many came before them, which its `starts` hold for each partition.
    """

    split: Callable[[Any], dict[Any, tuple[Any, Any]]]
    names: Sequence[str]
    tasks: dict[Any, "Errand"]

    def __call__(self, partition: Partition) -> "ByKey | None":
        found, rows = ByKey(), Counter[Any]()
        for converted in read_ahead(partition.read(self._converted, self.names)):
            for key, (count, value) in converted.items():
                task = self.tasks[key]
                found.merge(key, task.work(task.starts.get(partition.number, 0) + rows[key], value))
                rows[key] += count
        sizes = {key: [(partition.number, count)] for key, count in rows.items()}
        return ByKey({key: _Passed(found[key], sizes[key]) for key in rows}) or None

    def _converted(self, frame: Any) -> dict[Any, tuple[int, Any]]:
        converted = {}
        for key, (places, part) in self.split(frame).items():
            try:
                if key in self.tasks:
                    converted[key] = len(part), self.tasks[key].convert(part)
            except BadRows as error:
                raise (error if places is None else error.at(places)) from None
        return converted


class Errand(NamedTuple):
    convert: Callable[[Any], Any]
    work: Callable[[int, Any], Any]
    starts: dict[int, int]


class ByKey(dict[Any, Any]):
    """Sums that merge key by key. They can be large, so `merge` makes no second copy of all."""

    def merge(self, key: Any, value: Any) -> None:
        self[key] = self[key] + value if key in self else value

    def __add__(self, other: "ByKey") -> "ByKey":
        both = ByKey(self)
        for key, value in other.items():
            both.merge(key, value)
        return both


@dataclass(frozen=True)
class Stream(Rows):
    """`convert` makes checked columns of a frame, from its columns `names`."""

    partitions: Sequence[Any]
    convert: Callable[[Any], Any]
    names: Sequence[str]
    runner: Runner = field(default_factory=Runner)
    #: The rows before each partition, by its number, once a pass has counted them.
    starts: dict[int, int] = field(default_factory=dict)
    #: For one of several tables: what has its task done in a pass that they all share.
    shared: Callable[[Errand], Any] | None = None

    def total(self, work: Callable[[Columns], T], step: int = BLOCK_ROWS) -> T:
        return self._total(self.convert, partial(_in_blocks, work, step))

    def total_of_frames(self, work: Callable[[Any], T]) -> T:
        """Of the frames as they come, before they are converted."""
        return self._total(work, _as_it_is)

    def _total(self, convert: Callable[[Any], Any], work: Callable[[int, Any], Any]) -> Any:
        task = Errand(convert, work, dict(self.starts))
        if self.shared:
            found = self.shared(task)
        elif found := self.runner.total(
            SharedPass(_whole, self.names, {None: task}), self.partitions
        ):
            found = found[None]
        else:
            raise InputError("The table has no rows. Pass at least one.")
        numbers, rows = zip(*sorted(found.sizes), strict=True)
        self.starts.update(zip(numbers, accumulate(rows, initial=0), strict=False))
        return found.result

    def mapped(self, change: Callable[[Columns], Columns]) -> "Stream":
        return replace(self, convert=partial(_changed, self.convert, change))


def _changed(
    convert: Callable[[Any], Any], change: Callable[[Columns], Columns], frame: Any
) -> Any:
    return change(convert(frame))


def _whole(frame: Any) -> dict[Any, tuple[Any, Any]]:
    return {None: (None, frame)}


def _in_blocks(work: Callable[[Columns], T], step: int, start: int, columns: Columns) -> T:
    return MemoryRows(replace(columns, start=start)).total(work, step)


def _as_it_is(_: int, value: T) -> T:
    return value


@dataclass(frozen=True)
class _Passed(Additive):
    """`sizes` holds each partition's number and rows."""

    result: Any
    sizes: list[tuple[int, int]]
