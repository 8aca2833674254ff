"""The partitions of a table, and running a task on each: here, or on Dask."""

import operator
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

from shrinkwise.core.errors import InputError
from shrinkwise.rows.columns import BadRows

T = TypeVar("T")
FAN_IN = 8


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
