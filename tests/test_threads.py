import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import loky
import numpy as np
import polars as pl
import pytest
from support import simulate
from threadpoolctl import threadpool_info

import shrinkwise as sw
from shrinkwise.core.processes import in_processes


@dataclass(frozen=True)
class Waiting(sw.methods.Normal):
    entered: threading.Event
    may_leave: threading.Event

    def fit(self, sample):
        self.entered.set()
        assert self.may_leave.wait(60)
        return super().fit(sample)


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def test_overlapping_calls_hold_blas_to_one_thread_and_leave_it_as_it_was():
    sw.shrink(*simulate(50)[:2])
    methods = [Waiting(threading.Event(), threading.Event()) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        before, jobs = blas_threads(), []
        for method in methods:
            jobs.append(pool.submit(sw.shrink, *simulate(50)[:2], method=method))
            assert method.entered.wait(60)
        during = blas_threads()
        for method, job in zip(methods, jobs, strict=True):  # The first in is the first out.
            method.may_leave.set()
            job.result()
        assert set(during) == {1} and blas_threads() == before


def many_tables(count=130, rows=12):
    x, se, _ = simulate(count * rows)
    return pl.DataFrame({"x": x, "se": se, "table": np.arange(count * rows) % count})


def test_tables_shared_among_processes_get_what_each_gets_alone():
    fits = sw.by("table", sw.shrink, "x", "se", data=(frame := many_tables(250)))
    assert list(fits) == list(range(250))
    for table in (0, 240, 249):
        alone = sw.shrink("x", "se", data=frame.filter(table=table))
        assert fits[table].to_frame().equals(alone.to_frame())
        assert str(fits[table].summary) == str(alone.summary)
        assert np.array_equal(fits[table].interval(0.8, rows=[3]), alone.interval(0.8, rows=[3]))


def test_the_first_bad_table_is_named_wherever_it_was_fitted():
    frame = many_tables().with_columns(
        se=pl.when(pl.col("table").is_in([121, 129])).then(-1).otherwise("se")
    )
    with pytest.raises(sw.InputError, match=r"Among the rows of 121: .* is negative"):
        sw.by("table", sw.shrink, "x", "se", data=frame)


def test_helper_processes_do_some_of_the_work(tmp_path):
    def work(item):
        deadline = time.monotonic() + 60
        while item == 0 and not (tmp_path / "done").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        if item == 200:
            (tmp_path / "done").touch()
        return item, os.getpid()

    if loky.cpu_count() == 1:
        pytest.skip("There is one core.")
    items, places = zip(*in_processes(work, range(300)), strict=True)
    assert items == tuple(range(300)) and places[0] == os.getpid() != places[-1]
