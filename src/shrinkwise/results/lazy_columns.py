"""The columns that a result adds to a lazy frame."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import InputError, cannot_stream
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.frames import column_names, is_dask, marked
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.stream import NEED_ALL_ROWS, Stream

#: The questions that only a lazy frame of one outcome answers.
_OF_ONE_OUTCOME = frozenset({
    "top", "total", "svalue", "lfdr", "null_share", "prob_above", "false_sign_rate", "stakes",
    "contrast", "robust_interval", "draws",
})  # fmt: skip


class LazyColumns(ABC):
    """The results for a lazy frame. `to_frame` stays lazy; arrays are collected on first use."""

    frame: Any
    rows: Stream

    @abstractmethod
    def _adding(self, level: float) -> tuple[Callable[[Columns], Any], dict[str, np.ndarray]]:
        """What gives a batch its added columns, and those columns with no rows."""

    def _marked(self, rows: str) -> Stream:
        if not isinstance(rows, str):
            raise InputError(
                "With a lazy frame, give the rows as the name of a column of true and false."
            )
        return marked(self.frame, self.rows, rows)

    def to_frame(self, level: float = 0.95) -> Any:
        """The input's columns, then shrunk, sd, lower, upper and lfsr, as a lazy frame."""
        return self._extended(*self._adding(level))

    def _extended(self, add: Callable[[Columns], Any], empty: dict[str, np.ndarray]) -> Any:
        extend = partial(_extend, self.rows.convert, add, empty)
        if is_dask(self.frame):
            return self.frame.map_partitions(extend, meta=extend(self.frame._meta))
        schema = extend(self.frame.clear().collect()).schema
        barriers = dict.fromkeys(["predicate_pushdown", "projection_pushdown"], False)
        return self.frame.map_batches(extend, schema=schema, streamable=True, **barriers)

    def _collected(self, level: float, names: Sequence[str]) -> list[Floats]:
        add, empty = self._adding(level)
        frame = self._extended(add, empty)
        added = dict(zip(empty, column_names(frame)[-len(empty) :], strict=True))
        chosen = [added[name] for name in names]
        table = frame[chosen].compute() if is_dask(frame) else frame.select(chosen).collect()
        return list(table.to_numpy().T)

    def _arrays(self, level: float, *names: str) -> list[Floats]:
        return self._collected(level, names)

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
        if name in NEED_ALL_ROWS or name in _OF_ONE_OUTCOME:
            raise cannot_stream(name, "Collect the frame, and shrink that.")
        raise AttributeError(name)


def _extend(
    convert: Callable[[Any], Columns], add: Callable[[Columns], Any], empty: Any, frame: Any
) -> Any:
    return Inputs(frame).with_columns(add(convert(frame)) if len(frame) else empty)
