import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from support import simulate
from threadpoolctl import threadpool_info, threadpool_limits

import shrinkwise as sw


@dataclass(frozen=True)
class Waiting(sw.methods.Normal):
    entered: threading.Event
    may_leave: threading.Event

    def fit(self, sample):
        self.entered.set()
        assert self.may_leave.wait(60)
        return super().fit(sample)


def test_overlapping_calls_leave_the_callers_blas_threads_as_they_were():
    methods = [Waiting(threading.Event(), threading.Event()) for _ in range(2)]
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(2) as pool:
        before, jobs = threadpool_info(), []
        for method in methods:
            jobs.append(pool.submit(sw.shrink, *simulate(50)[:2], method=method))
            assert method.entered.wait(60)
        for method, job in zip(methods, jobs, strict=True):  # The first in is the first out.
            method.may_leave.set()
            job.result()
        assert [p["num_threads"] for p in threadpool_info()[: len(before)]] == [
            p["num_threads"] for p in before
        ]
