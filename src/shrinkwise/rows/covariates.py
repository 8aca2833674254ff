"""The covariates and groups that a user passed."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Number
from typing import Any

import narwhals as nw
import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.rows.columns import refuse_rows
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.labels import Labels, is_blank

_LABEL_TYPES = nw.String, nw.Categorical, nw.Enum


@dataclass(frozen=True)
class Covariates:
    """What the user passed: numbers or labels for each name, and the groups."""

    columns: dict[str, Floats | Labels]
    groups: Labels | None

    @classmethod
    def of(
        cls, inputs: Inputs, covariates: Any = None, categories: Any = None, groups: Any = None
    ) -> "Covariates":
        columns: dict[str, Floats | Labels] = {}
        for name, value in _named(inputs, covariates, "covariate").items():
            series = nw.from_native(value, series_only=True, pass_through=True)
            declared = isinstance(series, nw.Series) and series.dtype in _LABEL_TYPES
            is_label = declared or _is_text(inputs.values(name, value))
            columns[name] = inputs.labels(name, value) if is_label else inputs.numbers(name, value)
            if isinstance(numbers := columns[name], np.ndarray):
                refuse_rows(np.isinf(numbers), numbers, name, "is infinite", "Correct or blank it.")
        for name, value in _named(inputs, categories, "category").items():
            columns[name] = inputs.labels(name, value)
        return cls(columns, None if groups is None else inputs.labels("groups", groups))

    def __bool__(self) -> bool:
        return bool(self.columns) or self.groups is not None


def _is_text(values: np.ndarray) -> bool:
    if values.dtype != object:
        return values.dtype.kind in "US"
    return not all(isinstance(value, Number) or is_blank(value) for value in set(values.tolist()))


def _named(inputs: Inputs, given: Any, role: str) -> dict[str, Any]:
    """From a name, a list of names, a mapping, a frame, a series, or an array of 1 or 2 axes."""
    if given is None or isinstance(given, Mapping):
        return {str(name): value for name, value in (given or {}).items()}
    found = nw.from_native(given, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(found, nw.DataFrame):
        return {str(name): found.get_column(name) for name in found.columns}
    if isinstance(found, nw.Series):
        return {str(found.name or role): found}
    names = [given] if isinstance(given, str) else given
    is_text = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    if is_text and (inputs.frame is not None or len(names) != inputs.length):
        return {name: inputs.column(role, name) for name in names}
    array = np.asarray(given, dtype=None if isinstance(given, np.ndarray) else object)
    if array.ndim != 2:
        return {role: array}
    columns = array if len(array) != inputs.length else array.T
    return {f"{role} {k + 1}": column for k, column in enumerate(columns)}
