"""Where rows live. A fit reads its table only through `Rows.total`."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import TypeVar

from shrinkwise.core.threads import in_threads
from shrinkwise.rows.columns import Columns

T = TypeVar("T")
BLOCK_ROWS = 1 << 16


class Rows(ABC):
    """A table that is read a block at a time."""

    @abstractmethod
    def total(self, work: Callable[[Columns], T], step: int = BLOCK_ROWS) -> T:
        """The sum of `work` over blocks of up to `step` rows.

        From the second pass on, the blocks know their `start`.
        """

    @abstractmethod
    def mapped(self, change: Callable[[Columns], Columns]) -> "Rows":
        """The same rows, with each block changed."""


class MemoryRows(Rows):
    def __init__(self, columns: Columns) -> None:
        self.columns = columns

    def map(self, work: Callable[[Columns], T], step: int = BLOCK_ROWS) -> list[T]:
        def of_block(start: int) -> T:
            block = self.columns.take(slice(start, start + step))
            return work(replace(block, start=block.start + start))

        return in_threads(of_block, range(0, len(self.columns), step))

    def total(self, work: Callable[[Columns], T], step: int = BLOCK_ROWS) -> T:
        return reduce(operator.add, self.map(work, step))

    def mapped(self, change: Callable[[Columns], Columns]) -> "MemoryRows":
        return MemoryRows(change(self.columns))
