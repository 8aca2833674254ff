"""Treat each level of a column as a table of its own."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np
import polars as pl

from shrinkwise.core.arrays import Indices
from shrinkwise.core.errors import InputError, among
from shrinkwise.core.processes import JOBS_A_HELPER, in_processes
from shrinkwise.results.fit import Fit
from shrinkwise.rows.frames import column_names, in_one_order, is_dask, is_lazy, spilled
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.labels import Labels
from shrinkwise.rows.names import source_column
from shrinkwise.verbs.counts import shrink_counts
from shrinkwise.verbs.means import shrink_means
from shrinkwise.verbs.rates import shrink_rates
from shrinkwise.verbs.shrink import shrink

T = TypeVar("T")
MOST_TABLES = {"table": 10_000, "stream": 2000, "Dask frame": 200}
FEW_TABLES = 30
_SHARED_VERBS = shrink, shrink_rates, shrink_counts, shrink_means


def split_rows(column: Any, data: Any) -> dict[Any, Indices]:
    """The rows of each level, in order of first appearance; blanks come last, under None."""
    labels = Inputs(data).labels("by", column)
    require_few(len(labels.levels))
    return dict(zip([*labels.levels.tolist(), None], labels.rows_by_level(), strict=False))


def require_few(tables: int, kind: str = "table") -> None:
    if tables > MOST_TABLES[kind]:
        where = "" if kind == "table" else f" for a {kind}; in memory, {MOST_TABLES['table']:,}"
        raise InputError(
            f"`by` gives {tables:,} tables, and the limit is {MOST_TABLES[kind]:,}{where}. "
            "For many small tables that should share strength, use `groups`."
        )


def lazy_parts(frame: Any, column: str) -> dict[Any, Any]:
    name = source_column(column, column_names(frame))[0]
    if is_dask(frame):
        levels = Labels.of(frame[name].drop_duplicates().compute().to_numpy(object, na_value=None))
    else:
        distinct = frame.select(name).unique(maintain_order=True).collect()[name].to_list()
        levels = Labels.of(np.fromiter(distinct, dtype=object))
    values, parts = levels.levels.tolist(), dict[Any, Any]()
    require_few(len(values), "Dask frame" if is_dask(frame) else "stream")
    # Each table reads all the rows that it is among, so many are first dealt into bundles.
    bundled = len(values) > FEW_TABLES and not is_dask(frame)
    step = math.isqrt(len(values)) if bundled else len(values) + 1
    for some in (values[start : start + step] for start in range(0, len(values), step)):
        bundle = spilled(_among(frame, name, some, True)) if bundled else frame
        parts |= {level: _among(bundle, name, [level], True) for level in some}
    return parts | ({None: _among(frame, name, values, False)} if (levels.codes < 0).any() else {})


def _among(frame: Any, name: str, values: list[Any], inside: bool) -> Any:
    if is_dask(frame):
        return frame[frame[name].isin(values) == inside]
    return frame.filter(pl.col(name).is_in(values).fill_null(False) == inside)


def by(
    column: Any, verb: Callable[..., T], *arguments: Any, data: Any, **options: Any
) -> dict[Any, T]:
    """`verb(*arguments, data=part, **options)` for each level of `column`. Name columns by name.

    Use it for rows on different scales, as in `by("metric", shrink, "lift", "se", data=frame)`.
    """
    results = {}
    if is_lazy(data):
        for level, part in lazy_parts(data := in_one_order(data), column).items():
            with among(level):
                results[level] = verb(*arguments, data=part, **options)
        return results
    frame = Inputs(data).frame
    if frame is None:
        raise InputError("by needs a frame as data.")
    parts = [(level, frame[rows].to_native()) for level, rows in split_rows(column, data).items()]
    # Anything of the user's own may count its calls or draw random numbers, so it stays here.
    plain = all(isinstance(v, str | float | int | None) for v in _leaves([*arguments, options]))
    shared = plain and verb in _SHARED_VERBS and len(parts) >= JOBS_A_HELPER
    work = partial(_of_level, partial(verb, *arguments, **options), shared)
    found = in_processes(work, parts) if shared else map(work, parts)
    return {level: result for (level, _), result in zip(parts, found, strict=True)}


def _of_level(verb: Callable[..., Any], whole: bool, part: tuple[Any, Any]) -> Any:
    with among(part[0]):
        result = verb(data=part[1])
        return result.worked_out() if whole and isinstance(result, Fit) else result


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value
