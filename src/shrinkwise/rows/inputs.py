"""From what Python users pass (arrays, lists, series, columns of a frame) to checked arrays."""

from typing import Any

import narwhals as nw
import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import InputError
from shrinkwise.rows.columns import refuse_rows
from shrinkwise.rows.labels import Labels, is_blank
from shrinkwise.rows.names import source_column


class Inputs:
    """Collects the arguments of one call, and remembers their labels and kind of frame."""

    def __init__(self, data: Any = None) -> None:
        self.frame: nw.DataFrame[Any] | None = None if data is None else _as_frame(data)
        self.backend: Any = "polars" if self.frame is None else self.frame.implementation
        self.index: Any = None if self.frame is None else nw.maybe_get_index(self.frame)
        self.length = None if self.frame is None else len(self.frame)
        self.names: dict[str, str] = {}
        #: What was taken for what, in words.
        self.said: list[str] = []
        #: The estimates and their se, if they were worked out from two arms.
        self.derived: Floats | None = None
        #: The relative error of their variances, if a normal law only approximates their noise.
        self.noise_error = 0.0
        #: Whether the estimates are known to be relative lifts.
        self.lifts = False
        self._ids: Any = None

    @property
    def ids(self) -> Any:
        return self.index if self._ids is None else self._ids

    @ids.setter
    def ids(self, ids: Any) -> None:
        self._ids = ids

    def summarised(self, columns: dict[str, np.ndarray]) -> "Inputs":
        """The inputs of a table with one row for each of our `ids`, in the same kind of frame."""
        lists = {k: v.tolist() if v.dtype == object else v for k, v in columns.items()}
        inputs = Inputs(nw.from_dict(lists, backend=self.backend))
        inputs.ids, inputs.names, inputs.said = self.ids, self.names, self.said
        return inputs

    def numbers(self, role: str, value: Any) -> Floats:
        """One float a row. A single number is repeated."""
        values = self.values(role, value)
        if values.dtype.kind in "fiub":
            return values.astype(np.float64)
        numbers = [_to_float(item) for item in values.tolist()]
        bad = np.array([number is None for number in numbers]) | (values.dtype.kind in "mM")
        refuse_rows(bad, values, self.names[role], "is not a number", "Correct or blank it.")
        return np.array(numbers, dtype=np.float64)

    def optional(self, role: str, value: Any) -> Floats | None:
        return None if value is None else self.numbers(role, value)

    def mask(self, name: str) -> np.ndarray:
        """A column of true and false, or of 1 and 0. A blank is false."""
        values = np.nan_to_num(self.numbers("rows", name))
        refuse_rows(~np.isin(values, (0, 1)), values, name, "is not true or false", "Give a mask.")
        return values == 1

    def labels(self, role: str, value: Any) -> Labels:
        series = self.column(role, value) if isinstance(value, str) else value
        series = nw.from_native(series, series_only=True, pass_through=True)
        fast = isinstance(series, nw.Series) and series.dtype == nw.String
        if not (fast and series.implementation.is_polars() and len(series) == self.length):
            return Labels.of(self.values(role, value))
        self.names[role] = series.name or role
        return Labels.of_polars(series.to_native())

    def values(self, role: str, value: Any) -> np.ndarray:
        """One value a row, of any type, in the order of the first argument."""
        self.names[role] = role
        if isinstance(value, str):
            value = self.column(role, value)
        plain = type(value) is np.ndarray
        series = value if plain else nw.from_native(value, series_only=True, pass_through=True)
        values = self._from_series(role, series) if isinstance(series, nw.Series) else value
        values = _as_array(values, self.names[role])
        if values.ndim == 0:
            values = np.repeat(values, self.length or 1)
        self._check_shape(self.names[role], values.shape)
        return values

    def column(self, role: str, name: str) -> nw.Series[Any]:
        if self.frame is None:
            raise InputError(f"{role}={name!r} names a column, so pass its frame as data=.")
        found, logged = source_column(name, self.frame.columns)
        column = self.frame.get_column(found)
        if not logged:
            return column
        logs = logarithms(Inputs().numbers(found, column), found)
        new = nw.new_series(name, logs, backend=self.backend)
        return self.frame.with_columns(new).get_column(name)

    def _from_series(self, role: str, series: nw.Series[Any]) -> np.ndarray:
        self.names[role] = str(series.name or role)
        if series.dtype in (nw.List, nw.Array, nw.Struct):
            raise InputError(
                f"Column {self.names[role]!r} holds several values in a cell. Give one a row."
            )
        values = series.to_numpy()
        if values.dtype == object:
            values = np.where(series.is_null().to_numpy(), np.array(None), values)
        index = nw.maybe_get_index(series)
        if self.length is None:
            self.backend, self.index = series.implementation, index
        if index is None or self.index is None or len(index) != self.length:
            return values
        if index.equals(self.index):
            return values
        if not (index.is_unique and self.index.is_unique and self.index.isin(index).all()):
            raise InputError(
                f"The labels of {self.names[role]!r} differ from those of the estimates. "
                "Give both the same index, or pass .to_numpy() to match them by position."
            )
        return values[index.get_indexer(self.index)]

    def _check_shape(self, name: str, shape: tuple[int, ...]) -> None:
        if len(shape) != 1:
            raise InputError(f"{name!r} has shape {shape}. Pass one value a row, as by .ravel().")
        if shape[0] == 0:
            raise InputError(f"Column {name!r} has no rows. Pass at least one.")
        if self.length is not None and shape[0] != self.length:
            raise InputError(
                f"Column {name!r} has length {shape[0]:,} but the table has {self.length:,} rows. "
                "Pass one value a row."
            )
        self.length = shape[0]

    def with_columns(self, columns: dict[str, np.ndarray]) -> Any:
        """The frame that came in, with `columns` after its own; a new frame if none came in."""
        frame = self.frame
        if frame is None:
            native = nw.from_dict(columns, backend=self.backend).to_native()
            return native if self.index is None else native.set_axis(self.index)
        added = [
            nw.new_series(unused_name(name, frame.columns), values, backend=self.backend)
            for name, values in columns.items()
        ]
        return frame.with_columns(added).to_native()


def logarithms(values: Floats, name: str) -> Floats:
    refuse_rows(values <= 0, values, name, "has no logarithm", "Correct or blank it.")
    return np.log(values)


def unused_name(name: str, taken: list[str]) -> str:
    """A name for a new column that replaces none of the user's."""
    while name in taken:
        name = f"shrunk_{name}"
    return name


def _as_frame(data: Any) -> nw.DataFrame[Any]:
    try:
        if isinstance(data, dict):
            return nw.from_dict(data, backend="polars")
        return nw.from_native(data, eager_only=True).clone()
    except (TypeError, ValueError) as error:
        raise InputError(f"data must be a pandas, polars or Arrow frame: {error}") from error


def _as_array(values: Any, name: str) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data)
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name!r} is ragged. Pass one value a row.") from error


def _to_float(item: Any) -> float | None:
    if is_blank(item):
        return np.nan
    try:
        return float(item)
    except (TypeError, ValueError, OverflowError):
        return None
