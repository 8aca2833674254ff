"""Where rows live. A fit reads its table only through `Rows.total`."""

import operator
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache, reduce
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from shrinkwise.rows.columns import Columns

T = TypeVar("T")
BLOCK_ROWS = 1 << 16
MAX_THREADS = 8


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
