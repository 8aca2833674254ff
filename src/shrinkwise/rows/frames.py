"""Lazy polars frames and Dask frames as streams of rows."""

import re
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np

from shrinkwise.core.errors import InputError, cannot_stream
from shrinkwise.rows.columns import Columns, refuse_rows
from shrinkwise.rows.covariates import Covariates
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.names import source_column
from shrinkwise.rows.runners import DaskRunner, Partition
from shrinkwise.rows.stream import Stream, needing_all_rows, rows_a_batch

STREAMED_CONTEXT = "covariates", "categories", "groups", "time"
_WORDS = "scale", "measure", "spread", "survey"  # Keywords that name no column.
Read = Callable[..., tuple[Columns, Any]]
OneOrSeveral = dict[str, Any] | list[dict[str, Any]]  # The arguments of each outcome.


def is_dask(data: Any) -> bool:
    return hasattr(data, "map_partitions")


def is_lazy(data: Any) -> bool:
    return nw.dependencies.is_polars_lazyframe(data) or is_dask(data)


def column_names(frame: Any) -> list[str]:
    return list(frame.columns if is_dask(frame) else frame.collect_schema())


def refuse_to_stream(keywords: Iterable[str]) -> None:
    if whole := needing_all_rows(keywords):
        raise cannot_stream(f"`{whole[0]}`", "Collect the frame, and shrink that.")


def stream_of(frame: Any, read: Read, arguments: OneOrSeveral) -> Stream:
    """`arguments` are those of `read`, as names of columns or single numbers."""
    each = arguments if isinstance(arguments, list) else [arguments]
    pairs = ((name, value) for own in each for name, value in own.items() if name not in _WORDS)
    lists = "ci", "covariates", "categories", "groups", "treated", "control"
    given = [
        part
        for k, v in pairs
        for part in (v if k in lists and isinstance(v, list | tuple) else [v])
    ]
    if any(np.ndim(part) or isinstance(part, Mapping) for part in given):
        raise InputError("With a lazy frame, give each column by its name, or as one number.")
    columns = column_names(frame)
    named = [part for part in given if isinstance(part, str)]
    names = list(dict.fromkeys(source_column(name, columns)[0] for name in named))
    return _stream(frame, partial(batch_columns, read, arguments), names)


def first_rows(frame: Any, count: int) -> Any:
    if is_dask(frame):
        return frame.map_partitions(_head, count).compute().head(count)
    return frame.head(count).collect()


def _head(frame: Any, count: int) -> Any:
    return frame.head(count)


def in_one_order(frame: Any) -> Any:
    """The same lazy frame, with its rows in one order however often it is read.

    polars promises no order after these steps, so their result goes to a temporary file.
    """
    steps = r"(?m)^\s*(AGGREGATE|UNIQUE|SORT BY|\w+ JOIN)"
    if is_dask(frame) or not re.search(steps, frame.explain(optimized=False)):
        return frame
    return spilled(frame)


def spilled(frame: Any) -> Any:
    """A lazy polars frame's rows in a temporary file, which lasts while they are in use."""
    import polars as pl

    folder = tempfile.mkdtemp(prefix="shrinkwise-")
    frame.sink_parquet(path := Path(folder, "rows.parquet"), compression="lz4")

    def unchanged(batch: Any) -> Any:
        return batch

    # Every plan that is built on the result holds this function, and so keeps the file.
    weakref.finalize(unchanged, shutil.rmtree, folder, ignore_errors=True)
    passing: Any = {"projection_pushdown": True, "predicate_pushdown": True}
    return pl.scan_parquet(path).map_batches(unchanged, streamable=True, **passing)


def marked(frame: Any, rows: Stream, name: str) -> Stream:
    """The same rows, with `marks` where the column `name` is true, and no weight elsewhere."""
    return _with_column(frame, rows, name, _marked)


def with_coefficients(frame: Any, rows: Stream, name: str) -> Stream:
    """The same rows, with the column `name` as their `marks`."""
    return _with_column(frame, rows, name, _with_coefficients)


def _with_column(frame: Any, rows: Stream, name: str, change: Callable[..., Columns]) -> Stream:
    names = list({*rows.names, source_column(name, column_names(frame))[0]})
    return replace(_stream(frame, partial(change, rows.convert, name), names), starts=rows.starts)


def _marked(convert: Callable[[Any], Columns], name: str, frame: Any) -> Columns:
    columns, inside = convert(frame), Inputs(frame).mask(name)
    return replace(
        columns, weights=columns.loss_weights(inside & columns.usable), marks=1.0 * inside
    )


def _with_coefficients(convert: Callable[[Any], Columns], name: str, frame: Any) -> Columns:
    values = Inputs(frame).numbers("coefficients", name)
    refuse_rows(~np.isfinite(values), values, name, "is not finite", "Give 0 for a row left out.")
    return replace(convert(frame), marks=values)


def _stream(frame: Any, convert: Callable[[Any], Columns], names: list[str]) -> Stream:
    if not is_dask(frame):
        return Stream(
            [Partition(partial(_polars_batches, frame), "the lazy frame")], convert, names
        )
    import dask

    pieces = enumerate(frame[names].to_delayed())
    partitions = [dask.delayed(_dask_partition)(piece, number) for number, piece in pieces]
    return Stream(partitions, convert, names, DaskRunner())


def batch_columns(read: Read, arguments: OneOrSeveral, frame: Any = None) -> Columns:
    """A batch does not know its place in the whole table."""
    if isinstance(arguments, list):
        # The first outcome brings the context of all.
        return Columns.stacked([batch_columns(read, own, frame) for own in arguments])
    inputs, own = Inputs(frame), {k: v for k, v in arguments.items() if k not in STREAMED_CONTEXT}
    columns = read(inputs, **own)[0]
    context = Covariates.of(inputs, *map(arguments.get, STREAMED_CONTEXT))
    if columns.context:
        context = replace(context, groupings=context.groupings | columns.context.groupings)
    return replace(columns, position=None, context=context or None, derived=inputs.derived)


def _polars_batches(frame: Any, names: Sequence[str] | None) -> Iterator[Any]:
    return iter(frame.select(names).collect_batches(chunk_size=rows_a_batch(len(names or ()))))


def _dask_partition(frame: Any, number: int) -> Partition:
    return Partition(lambda _: [frame], f"partition {number}", number=number)
