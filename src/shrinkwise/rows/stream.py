"""Rows that are never all in memory: partitions, each of which yields frames when it is read."""

import operator
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

from shrinkwise.core.arrays import Additive
from shrinkwise.core.errors import InputError
from shrinkwise.core.threads import read_ahead
from shrinkwise.rows.columns import BadRows, Columns
from shrinkwise.rows.source import BLOCK_ROWS, MemoryRows, Rows

T = TypeVar("T")
BATCH_ROWS, BATCH_VALUES = 1 << 19, 1 << 22
FAN_IN = 8
#: The keywords, options and questions that cannot stream.
NEED_ALL_ROWS = frozenset({
    "cov", "neighbors", "id", "learner", "outcome", "combine", "ranks", "best", "prob_best",
    "regret", "benchmark", "benchmark_weights", "benchmark_by",
})  # fmt: skip
#: What only a table of one outcome can stream.
NEED_ONE_OUTCOME = frozenset({
    "covariates", "categories", "groups", "time", "df", "treated", "control", "by", "discoveries",
    "top", "total", "svalue", "lfdr", "null_share", "prob_above", "false_sign_rate", "stakes",
    "contrast", "robust_interval", "draws", "report", "plot",
})  # fmt: skip


def rows_a_batch(width: int) -> int:
    return min(max(BATCH_VALUES // max(width, 1), 1024), BATCH_ROWS)


def needing_all_rows(given: Iterable[str], several: bool = False) -> list[str]:
    """Those of these keywords or options that cannot stream. A t with its p gives a df."""
    names = list(given)
    more = NEED_ONE_OUTCOME | ({"p"} if "t" in names else set()) if several else ()
    return [name for name in names if name in NEED_ALL_ROWS or name in more]


@dataclass(frozen=True)
class Partition:
    """`batches(names)` yields frames with at least those columns, or with all if given None."""

    batches: Callable[[Sequence[str] | None], Iterable[Any]]
    name: str
    first_row: int = 0
    number: int = 0

    def read(self, convert: Callable[[Any], T], names: Sequence[str] | None) -> Iterator[T]:
        """Each batch converted, with errors that name the partition and its rows."""
        start = self.first_row
        try:
            for frame in self.batches(names):
                if len(frame):
                    yield convert(frame)
                start += len(frame)
        except InputError as error:
            message = error.describe(start) if isinstance(error, BadRows) else str(error)
            raise InputError(
                message if self.name in message else f"In {self.name}: {message}"
            ) from None


class Runner:
    """Runs a task on each partition, in order, and adds up the results that are not None."""

    def total(self, task: Callable[[Partition], T | None], partitions: Sequence[Any]) -> T | None:
        return add_up(task(partition) for partition in partitions)

    def sum(self, task: Callable[[Any], T], partitions: Sequence[Any]) -> T:
        """Of a task that always has a result."""
        result = self.total(task, partitions)
        assert result is not None
        return result


class DaskRunner(Runner):
    """The same on Dask. Results merge in a tree on the workers, so only their sum comes back."""

    def total(self, task: Callable[[Partition], T | None], partitions: Sequence[Any]) -> T | None:
        import dask

        shared = dask.delayed(_Whole(task), traverse=False)  # Sent once, not once a task.
        results = [
            dask.delayed(_Whole.run)(shared, _for_dask(partition)) for partition in partitions
        ]
        while len(results) > 1:
            groups = (results[k : k + FAN_IN] for k in range(0, len(results), FAN_IN))
            results = [dask.delayed(add_up)(group) for group in groups]
        with warnings.catch_warnings():  # The model is large, and is meant to go this way.
            warnings.filterwarnings("ignore", "Sending large graph")
            return results[0].compute()


class _Whole:
    """Keeps Dask from looking inside a value for tasks of its own."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def run(self, partition: Any) -> Any:
        return self.value(partition.value if isinstance(partition, _Whole) else partition)


def _for_dask(partition: Any) -> Any:
    return partition if hasattr(partition, "dask") else _Whole(partition)


def add_up(results: Iterable[T | None]) -> T | None:
    present = (result for result in results if result is not None)
    first = next(present, None)
    return None if first is None else reduce(operator.add, present, first)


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
