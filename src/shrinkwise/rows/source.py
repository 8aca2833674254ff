"""Where rows live. Everything that reads a whole table does so through `Rows.map`."""

import operator
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache, reduce
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from shrinkwise.rows.columns import Columns

T = TypeVar("T")
BLOCK_ROWS = 1 << 16
MAX_THREADS = 8


class Rows:
    """A table that is read a block at a time."""

    def map(self, work: Callable[[Columns], T]) -> Iterator[T]:
        """`work` of each block, in order."""
        raise NotImplementedError

    def total(self, work: Callable[[Columns], T]) -> T:
        """The sum of `work` over the blocks."""
        return reduce(operator.add, self.map(work))


class MemoryRows(Rows):
    def __init__(self, columns: Columns) -> None:
        self.columns = columns

    def map(self, work: Callable[[Columns], T]) -> Iterator[T]:
        starts = range(0, len(self.columns), BLOCK_ROWS)
        blocks = [self.columns.take(slice(start, start + BLOCK_ROWS)) for start in starts]
        return iter(in_threads(work, blocks))


def in_threads(work: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    if len(items) == 1:
        return [work(items[0])]
    with serial_blas(), ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS)) as pool:
        return list(pool.map(work, items))


def serial_blas(wanted: bool = True) -> AbstractContextManager[Any]:
    """Our matrices are small and our threads are our own, so BLAS threads only get in the way."""
    return _thread_pools().limit(limits=1 if wanted else None, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
