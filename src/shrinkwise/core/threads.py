"""Our own threads, and keeping BLAS's out of their way."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator
from functools import cached_property
from itertools import islice
from typing import Any, Generic, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from shrinkwise.core.arrays import Floats

T = TypeVar("T")
MAX_THREADS = 8
_OURS = "shrinkwise"


class _SerialBlas(ContextDecorator):
    """Holds BLAS to one thread, since our matrices are small and our threads are our own.

    The setting belongs to the whole process, so the first caller in changes it and the last one
    out restores it.
    """

    def __init__(self) -> None:
        self._lock, self._inside = threading.Lock(), 0

    @cached_property
    def _pools(self) -> list[Any]:
        return ThreadpoolController().select(user_api="blas").lib_controllers

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._before = [(pool, pool.get_num_threads()) for pool in self._pools]
                for pool in self._pools:
                    _set_threads(pool, 1)
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                for pool, threads in self._before:
                    _set_threads(pool, threads)


def _set_threads(pool: Any, threads: int) -> None:
    pool.set_num_threads(threads)
    # From threadpoolctl 3.8, other threads' settings are ignored until this one lets go.
    if hasattr(pool, "clear_controlling_thread"):
        pool.clear_controlling_thread()


serial_blas = _SerialBlas()


class once(Generic[T]):
    """A cached property without the lock that Python 3.11's holds for all of a class's objects."""

    def __init__(self, work: Callable[[Any], T]) -> None:
        self._work = work

    def __get__(self, owner: Any, _: type | None = None) -> T:
        if owner is None:
            return self  # type: ignore[return-value]
        return vars(owner).setdefault(self._work.__name__, self._work(owner))


def in_threads(work: Callable[[Any], T], items: Sequence[Any], worth_it: bool = True) -> list[T]:
    """On small arrays it is not `worth_it`: threads only wait for each other.

    Work in one of our threads starts no more of them.
    """
    if len(items) == 1 or not worth_it or threading.current_thread().name.startswith(_OURS):
        return [work(item) for item in items]
    with serial_blas, ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS), _OURS) as pool:
        return list(pool.map(work, items))


def in_runs(work: Callable[[slice], Floats], rows: int, step: int) -> Floats:
    """The results of `work` on runs of rows, as one array (quantities, rows).

    Each thread writes its own part, since touching fresh memory is much of the time.
    """
    if rows <= step:
        return work(slice(0, rows))
    result = np.empty((len(work(slice(0, 1))), rows))

    def fill(start: int) -> None:
        result[:, start : start + step] = work(slice(start, start + step))

    in_threads(fill, range(0, rows, step))
    return result


def read_ahead(items: Iterator[T]) -> Iterator[T]:
    """The same items, each made in another thread while the one before it is used."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(lambda: list(islice(items, 1)))
        while found := coming.result():
            coming = reader.submit(lambda: list(islice(items, 1)))
            yield found.pop()
