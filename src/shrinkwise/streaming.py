"""Shrink a lazy polars frame or a Dask frame, by the same steps as a table in memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import narwhals as nw
import numpy as np

from shrinkwise.arrays import Floats
from shrinkwise.errors import InputError, cannot_stream
from shrinkwise.fitted import Fitted
from shrinkwise.loss.table import LossSums
from shrinkwise.model import Model
from shrinkwise.result import Findings
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.reading import read_columns
from shrinkwise.rows.stream import BATCH_ROWS, DaskRunner, Partition, Stream
from shrinkwise.summary import Summary

_NEED_ALL_ROWS = {
    "ranks",
    "prob_best",
    "top",
    "discoveries",
    "total",
    "contrast",
    "draws",
    "robust_interval",
}


@dataclass(frozen=True, repr=False)
class LazyFit(Findings):
    """The fit of a lazy frame. `to_frame` stays lazy; the arrays are collected on first use."""

    summary: Summary
    model: Model
    fitted: Fitted
    frame: Any
    convert: Callable[[Any], Columns]

    def to_frame(self, level: float = 0.95) -> Any:
        """The input's columns, then shrunk, sd, lower, upper and lfsr, as a lazy frame."""
        self.model.prepare(level)
        extend = partial(_extend, self.fitted, self.convert, level)
        if _is_dask(self.frame):
            return self.frame.map_partitions(extend, meta=extend(self.frame._meta))
        schema = extend(self.frame.clear().collect()).schema
        barriers = dict.fromkeys(["predicate_pushdown", "projection_pushdown"], False)
        return self.frame.map_batches(extend, schema=schema, streamable=True, **barriers)

    def _arrays(self, level: float, *names: str) -> list[Floats]:
        frame = self.to_frame(level)
        added = _column_names(frame)[len(_column_names(self.frame)) :]
        chosen = [added[["shrunk", "sd", "lower", "upper", "lfsr"].index(name)] for name in names]
        table = frame[chosen].compute() if _is_dask(frame) else frame.select(chosen).collect()
        return list(table.to_numpy().T)

    @cached_property
    def _usual(self) -> list[Floats]:
        return self._arrays(0.95, "shrunk", "sd", "lfsr")

    @property
    def estimate(self) -> Floats:
        return self._usual[0]

    @property
    def sd(self) -> Floats:
        return self._usual[1]

    @property
    def lfsr(self) -> Floats:
        return self._usual[2]

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        low, high = self._arrays(level, "lower", "upper")
        return low, high

    def __getattr__(self, name: str) -> Any:
        if name in _NEED_ALL_ROWS:
            raise cannot_stream(name, "Collect the frame, and shrink that.")
        raise AttributeError(name)


def _extend(fitted: Fitted, convert: Callable[[Any], Columns], level: float, frame: Any) -> Any:
    columns = convert(frame) if len(frame) else Columns(np.zeros(1), np.zeros(1), np.ones(1))
    added = fitted.added(columns, fitted.score(columns), level)
    return Inputs(frame).with_columns(
        {name: values[: len(frame)] for name, values in added.items()}
    )


def _is_dask(data: Any) -> bool:
    return hasattr(data, "map_partitions")


def _column_names(frame: Any) -> list[str]:
    return list(frame.columns if _is_dask(frame) else frame.collect_schema())


def is_lazy(data: Any) -> bool:
    return nw.dependencies.is_polars_lazyframe(data) or _is_dask(data)


def shrink_lazily(
    frame: Any, method: Any, center: float | None, arguments: dict[str, Any]
) -> LazyFit:
    """`arguments` are those of `read_columns`, as names of columns or single numbers."""
    given = [
        part
        for value in arguments.values()
        for part in (value if isinstance(value, tuple | list) else [value])
    ]
    if len(given) > len(arguments) + 1 or any(np.ndim(part) for part in given):
        raise InputError("With a lazy frame, give each column by its name, or as one number.")
    names = [name for name in _column_names(frame) if name in given]
    if absent := [part for part in given if isinstance(part, str) and part not in names]:
        raise InputError(f"There is no column {absent[0]!r} in the lazy frame.")
    convert = partial(_checked_columns, arguments)
    if _is_dask(frame):
        import dask

        pieces = enumerate(frame[names].to_delayed())
        partitions = [dask.delayed(_dask_partition)(piece, number) for number, piece in pieces]
        rows = Stream(partitions, convert, names, DaskRunner())
    else:
        rows = Stream(
            [Partition(partial(_polars_batches, frame), "the lazy frame")], convert, names
        )
    fitted = Fitted.of(rows, method, center)
    return LazyFit(
        fitted.summary(rows.total(partial(_sums, fitted.model))),
        fitted.model,
        fitted,
        frame,
        convert,
    )


def _checked_columns(arguments: dict[str, Any], frame: Any) -> Columns:
    inputs = Inputs(frame)
    columns = read_columns(inputs, **arguments)
    columns.check(inputs.names)
    return replace(columns, position=None)


def _sums(model: Model, columns: Columns) -> LossSums:
    return model.score(columns).sums


def _polars_batches(frame: Any, names: Sequence[str] | None) -> Iterator[Any]:
    return iter(frame.select(names).collect_batches(chunk_size=BATCH_ROWS))


def _dask_partition(frame: Any, number: int) -> Partition:
    return Partition(lambda _: [frame], f"partition {number}")
