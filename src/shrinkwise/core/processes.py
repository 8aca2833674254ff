"""Many small jobs on all cores. Threads cannot do that: such jobs are mostly Python's own time."""

import signal
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, TypeVar

from shrinkwise.core.threads import MAX_THREADS

T = TypeVar("T")
JOBS_A_HELPER = 120  # Fewer are done before a new process has imported us.
JOBS_A_MESSAGE = 8


def in_processes(work: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    """`work` must change nothing but its result, since it may be done twice.

    Helpers begin at the end, and this process at the start. It never waits for them, and does
    again whatever they failed at, so its result and its errors are those of a plain loop.
    """
    runs = [items[k : k + JOBS_A_MESSAGE] for k in range(0, len(items), JOBS_A_MESSAGE)]
    results: list[T] = []
    with ExitStack() as stack:
        sent = _sent(partial(_each, work), runs, len(items) // JOBS_A_HELPER, stack)
        for number, run in enumerate(runs):
            job = sent.get(number)
            done = job and not job.cancel() and job.done() and job.exception() is None
            results += job.result() if job and done else _each(work, run)
    return results


def _each(work: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    return [work(item) for item in items]


def _sent(work: Any, runs: list[Any], most: int, stack: ExitStack) -> dict[int, Future[Any]]:
    sent: dict[int, Future[Any]] = {}
    if not most or getattr(sys, "frozen", False):  # A frozen program would start itself.
        return sent
    import loky  # Unlike the standard pool, it neither forks nor runs the user's script again.

    if helpers := min(most, MAX_THREADS - 1, loky.cpu_count() - 1):
        # A daemon may have no children, and a sandbox no semaphores.
        with suppress(AssertionError, OSError, RuntimeError):
            deaf = signal.SIGINT, signal.SIG_IGN
            pool = loky.ProcessPoolExecutor(helpers, initializer=signal.signal, initargs=deaf)
            stack.callback(pool.shutdown, wait=False)
            for number in reversed(range(1, len(runs))):
                sent[number] = pool.submit(work, runs[number])
                stack.callback(sent[number].cancel)
    return sent
