"""Shrink the means of units that were each observed a few times."""

from dataclasses import replace
from typing import Any

import numpy as np

from shrinkwise import methods
from shrinkwise.arrays import Floats, Indices
from shrinkwise.errors import InputError
from shrinkwise.methods.variances import moderated
from shrinkwise.result import Fit
from shrinkwise.rows.columns import Columns, refuse_rows
from shrinkwise.rows.design import Covariates
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.labels import Labels
from shrinkwise.saved import SavedPrior
from shrinkwise.shrinking import Table, shrink_table
from shrinkwise.summary import count_rows


def shrink_means(
    values: Any,
    units: Any,
    *,
    data: Any = None,
    method: Any = "auto",
    center: float | None = None,
    covariates: Any = None,
    categories: Any = None,
    groups: Any = None,
    weights: Any = None,
) -> Fit:
    """One row an observation in; one row a unit out, in order of first appearance (`fit.ids`).

    Each unit's variance is moderated toward the others', and its count serves as its size. The
    keywords are those of `shrink`; each must be constant within a unit.
    """
    inputs = Inputs(data)
    values, labels = inputs.numbers("values", values), inputs.labels("units", units)
    name, unit_name = inputs.names["values"], inputs.names["units"]
    refuse_rows(np.isinf(values), values, name, "is infinite", "Correct or blank it.")
    seen = ~np.isnan(values)
    refuse_rows(
        seen & (labels.codes < 0), values, unit_name, "is blank", "Name the unit of each value."
    )
    count, mean, se = _unit_means(values[seen], labels.codes[seen], len(labels.levels))
    if not np.any(se > 0):
        raise InputError(
            f"No unit has two different values of {name!r}, so the noise cannot be estimated. "
            "If each row is already an estimate, give its standard error to shrink."
        )

    def per_unit(column: Any, role: str) -> Any:
        if isinstance(column, Labels):
            return Labels(column.levels, _constant(column.codes, labels, role))
        return None if column is None else _constant(column, labels, role)

    given = Covariates.of(inputs, covariates, categories, groups)
    columns = {role: per_unit(column, role) for role, column in given.columns.items()}
    unit_weights = per_unit(inputs.optional("weights", weights), "weights")
    table = Columns(mean, se, None, np.arange(len(mean)), unit_weights)
    table.check({"x": name, "se": name, "weights": "weights"})
    uses_size = isinstance(method, SavedPrior) or methods.resolve(method).uses_size
    table = replace(table, df=np.maximum(count - 1, 0), size=count if uses_size else None)
    table = moderated(table, np.maximum(count, 1))
    shown = {unit_name: labels.levels, "n": count.astype(int), "mean": mean, "se": table.se}
    outputs = inputs.summarised(shown, ids=labels.levels)
    fit = shrink_table(
        Table(table, Covariates(columns, per_unit(given.groups, "groups")), outputs), method, center
    )
    blank = int(np.sum(~seen))
    return fit.with_notes([f"{count_rows(blank)} with a blank value: left out."] if blank else [])


def _unit_means(values: Floats, codes: Indices, units: int) -> tuple[Floats, Floats, Floats]:
    """Count, mean and se. Working from each unit's last value makes equal values exactly equal."""
    count, last = np.bincount(codes, minlength=units).astype(float), np.full(units, np.nan)
    last[codes] = values
    offsets = values - last[codes]
    mean = np.bincount(codes, offsets, units) / np.maximum(count, 1)
    squares = np.bincount(codes, (offsets - mean[codes]) ** 2, units)
    return count, last + mean, np.sqrt(squares / np.maximum(count * (count - 1), 1))


def _constant(column: np.ndarray, labels: Labels, name: str) -> np.ndarray:
    named = labels.codes >= 0
    by_unit = np.empty(len(labels.levels), dtype=column.dtype)
    by_unit[labels.codes[named]] = column[named]
    expected = by_unit[labels.codes]
    differs = named & (column != expected) & ~(np.isnan(column) & np.isnan(expected))
    refuse_rows(
        differs, labels.levels[labels.codes], name, "varies within a unit", "Give one value a unit."
    )
    return by_unit
