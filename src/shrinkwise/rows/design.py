"""Covariates and groups as a design matrix and group codes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any

import narwhals as nw
import numpy as np
from scipy import linalg

from shrinkwise.arrays import Floats, Indices, Mask
from shrinkwise.errors import InputError
from shrinkwise.rows.columns import refuse_rows
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.labels import Labels, is_blank

MOST_COLUMNS = 500
MOST_CELLS = 100_000_000
INTERCEPT = "(intercept)"
_LABEL_TYPES = nw.String, nw.Categorical, nw.Enum


@dataclass(frozen=True)
class Covariates:
    """What the user passed: numbers or labels for each name, and the groups."""

    columns: dict[str, Floats | Labels]
    groups: Labels | None

    @classmethod
    def of(cls, inputs: Inputs, covariates: Any, categories: Any, groups: Any) -> "Covariates":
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


@dataclass(frozen=True)
class Feature:
    """One column of the design: a number, or the indicator of `level`, less its mean."""

    covariate: str
    level: str | None
    mean: float
    scale: float

    @property
    def name(self) -> str:
        return self.covariate if self.level is None else f"{self.covariate}={self.level}"


@dataclass(frozen=True)
class Design:
    """How covariates become columns. `levels` lists each category's levels as they were fitted."""

    features: tuple[Feature, ...]
    levels: dict[str, list[str]]
    intercept: bool
    dropped: tuple[str, ...] = ()

    @classmethod
    def of(cls, covariates: Covariates, used: Mask, intercept: bool) -> "Design":
        features, levels = [], {}
        for name, column in covariates.columns.items():
            if isinstance(column, Labels):
                codes = column.codes[used & (column.codes >= 0)]
                shares = np.bincount(codes, minlength=len(column.levels)) / max(len(codes), 1)
                seen = sorted(
                    (n, s) for n, s in zip(column.names, shares.tolist(), strict=True) if s
                )
                levels[name] = [level for level, _ in seen]
                features += [Feature(name, level, share, 1.0) for level, share in seen[1:]]
            else:
                known = column[used & ~np.isnan(column)]
                mean, scale = (
                    (known.mean(), known.std()) if len(known) and np.ptp(known) else (0, 0)
                )
                features.append(Feature(name, None, float(mean), float(scale)))
            if len(features) > MOST_COLUMNS or len(features) * len(used) > MOST_CELLS:
                raise InputError(
                    f"With {name!r} the covariates need {len(features):,} columns; the limits are "
                    f"{MOST_COLUMNS} columns and {MOST_CELLS:,} cells. Pass a label with many "
                    "levels as groups."
                )
        return cls(tuple(features), levels, intercept)._independent(covariates, used)

    def _independent(self, covariates: Covariates, used: Mask) -> "Design":
        """Without each column that is constant, or a combination of the ones before it."""
        columns = self.matrix(covariates, len(used))[int(self.intercept) :, used]
        gram, kept = columns @ columns.T, list[int]()
        lower = np.zeros_like(gram)
        for k in range(len(gram)):
            size = len(kept)
            row = linalg.solve_triangular(lower[:size, :size], gram[kept, k], lower=True)
            if (rest := gram[k, k] - row @ row) > 1e-10 * gram[k, k]:
                lower[size, : size + 1] = *row, np.sqrt(rest)
                kept.append(k)
        if len(kept) + 3 > used.sum() and kept:
            raise InputError(
                f"The covariates {list(covariates.columns)} need {len(kept) + 1} coefficients, "
                f"too many for {used.sum()} rows. Use fewer, or pass a label as groups."
            )
        dropped = tuple(f.name for k, f in enumerate(self.features) if k not in kept)
        return replace(self, features=tuple(self.features[k] for k in kept), dropped=dropped)

    def matrix(self, covariates: Covariates, rows: int) -> Floats:
        """An array (columns, rows). A blank, or a level that is new, is the average: 0."""
        codes = self._codes(covariates)
        columns = [np.ones(rows)] if self.intercept else []
        for feature in self.features:
            if feature.level is None:
                values = np.asarray(covariates.columns[feature.covariate])
                columns.append(np.nan_to_num(values - feature.mean) / (feature.scale or np.inf))
            else:
                code, level = (
                    codes[feature.covariate],
                    self.levels[feature.covariate].index(feature.level),
                )
                columns.append(np.where(code < 0, 0, (code == level) - feature.mean))
        return np.array(columns).reshape(len(columns), rows)

    def _codes(self, covariates: Covariates) -> dict[str, Indices]:
        codes = {}
        for name in {feature.covariate for feature in self.features}:
            column = covariates.columns.get(name)
            if column is None or isinstance(column, Labels) != (name in self.levels):
                kind = "a category" if name in self.levels else "a numeric covariate"
                raise InputError(f"The prior was fitted with {name!r} as {kind}. Pass it again.")
            if isinstance(column, Labels):
                codes[name] = column.recoded(self.levels[name])
        return codes

    def blank(self, covariates: Covariates, rows: int) -> Mask:
        blank = np.zeros(rows, dtype=bool)
        for code in self._codes(covariates).values():
            blank |= code < 0
        for column in covariates.columns.values():
            blank |= np.isnan(column) if isinstance(column, np.ndarray) else column.codes < 0
        return blank

    def coefficients(self, fitted: Floats, origin: float, unit: float) -> dict[str, float]:
        """In the user's units, with each category's first level in sorted order as its base."""
        slopes = unit * fitted[int(self.intercept) :] / [feature.scale for feature in self.features]
        level = origin + unit * fitted[0] if self.intercept else origin
        level -= slopes @ [feature.mean for feature in self.features]
        names = [INTERCEPT, *(feature.name for feature in self.features)]
        return dict(zip(names, np.append(level, slopes).tolist(), strict=True))
