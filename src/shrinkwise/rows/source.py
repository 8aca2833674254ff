"""Where rows live. A fit reads its table only through `Rows.total`."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import reduce
from typing import TypeVar

from shrinkwise.core.threads import in_threads
from shrinkwise.rows.columns import Columns

T = TypeVar("T")
BLOCK_ROWS = 1 << 16


class Rows(ABC):
    """A table that is read a block at a time."""

    @abstractmethod
    def total(self, work: Callable[[Columns], T]) -> T:
        """The sum of `work` over the blocks."""


class MemoryRows(Rows):
    def __init__(self, columns: Columns) -> None:
        self.columns = columns

    def map(self, work: Callable[[Columns], T]) -> list[T]:
        starts = range(0, len(self.columns), BLOCK_ROWS)
        return in_threads(work, [self.columns.take(slice(k, k + BLOCK_ROWS)) for k in starts])

    def total(self, work: Callable[[Columns], T]) -> T:
        return reduce(operator.add, self.map(work))
