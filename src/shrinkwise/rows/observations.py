"""Single observations summed by their unit, a block at a time."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkwise.core.arrays import Floats, Indices, Mask, sums_by
from shrinkwise.rows.columns import Columns, refuse_rows
from shrinkwise.rows.covariates import Covariates
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.labels import Labels

KEPT_VALUES = 200_000


def read_observations(inputs: Inputs, values: Any, units: Any) -> tuple[Floats, Labels]:
    numbers, labels = inputs.numbers("values", values), inputs.labels("units", units)
    refuse_rows(
        np.isinf(numbers), numbers, inputs.names["values"], "is infinite", "Correct or blank it."
    )
    unnamed = ~np.isnan(numbers) & (labels.codes < 0)
    refuse_rows(unnamed, numbers, inputs.names["units"], "is blank", "Name the unit of each value.")
    return numbers, labels


def unit_sums(values: Floats, codes: Indices, units: int, counts: Any = 1.0) -> Floats:
    """Each unit's count, mean and sum of squares about it. A value may stand for `counts` of them.

    Working from each unit's last value makes equal values exactly equal.
    """
    counts, last = np.broadcast_to(counts, len(values)), np.full(units, np.nan)
    last[codes] = values
    count, offsets = sums_by(codes, counts, units), values - last[codes]
    mean = sums_by(codes, counts * offsets, units) / np.maximum(count, 1)
    return np.array(
        [count, last + mean, sums_by(codes, counts * (offsets - mean[codes]) ** 2, units)]
    )


def by_unit(column: Floats | Labels, units: Labels) -> tuple[Any, Mask]:
    """Each unit's value, which a blank leaves as it is, and the rows that have another."""
    values = (
        np.where(column.codes < 0, np.nan, column.codes) if isinstance(column, Labels) else column
    )
    known, each = (units.codes >= 0) & ~np.isnan(values), np.full(len(units.levels), np.nan)
    each[units.codes[known]] = values[known]
    differs = known & (values != each[units.codes])
    if isinstance(column, Labels):
        return Labels(column.levels, np.nan_to_num(each, nan=-1).astype(np.intp)), differs
    return each, differs


def constant(column: Floats | Labels, units: Labels, name: str) -> Any:
    each, differs = by_unit(column, units)
    named = units.levels[units.codes] if differs.any() else None
    refuse_rows(differs, named, name, "varies within a unit", "Give one value a unit.")
    return each


def per_unit(given: Covariates, labels: Labels, varying: list[str]) -> Covariates:
    time, areas = given.time, given.areas
    return replace(
        given,
        columns={k: constant(v, labels, k) for k, v in given.columns.items() if k not in varying},
        groupings={name: constant(v, labels, name) for name, v in given.groupings.items()},
        time=time and replace(time, values=constant(time.values, labels, time.name)),
        areas=areas and replace(areas, labels=constant(areas.labels, labels, "id")),
    )


def read_with_units(
    inputs: Inputs, values: Any, units: Any, weights: Any = None
) -> tuple[Columns, None]:
    """For a stream, whose blocks have no other place for the units than among the groupings."""
    numbers, labels = read_observations(inputs, values, units)
    own = Covariates(groupings={UNITS: labels})
    return Columns(
        numbers, 0 * numbers, weights=inputs.optional("weights", weights), context=own
    ), None


UNITS = "\0units"


@dataclass(frozen=True)
class Observed:
    """One entry a unit, and what the checks of the values themselves need.

    Attributes:
        sums: As from `unit_sums`.
        kinds: Up to three of the values that occur.
        first, first_units: The first values, and their units' codes.
        varying: The covariates that vary within a unit. Their columns in `context` mean nothing.
    """

    rows: int
    units: Labels
    sums: Floats
    weights: Floats | None
    context: Covariates
    kinds: Floats
    first: Floats
    first_units: Indices
    varying: frozenset[str] = frozenset()

    @classmethod
    def of(cls, columns: Columns) -> "Observed":
        groupings = dict(columns.context.groupings)
        units, seen = Labels.join([groupings.pop(UNITS)]), ~np.isnan(columns.x)
        sums = np.array([1.0 * seen, columns.x, np.zeros(len(seen))])
        values, context = columns.x[seen], replace(columns.context, groupings=groupings)
        return cls(
            len(seen), units, sums, columns.weights, context, values, values, units.codes[seen]
        )._merged()

    def __add__(self, other: "Observed") -> "Observed":
        units, both = Labels.join([self.units, other.units]), (self, other)
        weights = None if self.weights is None else np.concatenate([each.weights for each in both])
        return Observed(
            self.rows + other.rows,
            units,
            np.hstack([self.sums, other.sums]),
            weights,
            Covariates.join([self.context, other.context]),
            np.append(self.kinds, other.kinds),
            np.append(self.first, other.first),
            np.append(self.first_units, units.codes[len(self.units.codes) + other.first_units]),
            self.varying | other.varying,
        )._merged()

    def _merged(self) -> "Observed":
        units, count = self.units, len(self.units.levels)
        found = {name: by_unit(column, units) for name, column in self.context.columns.items()}
        varying = self.varying | {name for name, (_, differs) in found.items() if differs.any()}
        seen = self.sums[0] > 0
        (counts, means, squares), codes = self.sums[:, seen], units.codes[seen]
        sums = unit_sums(means, codes, count, counts)
        sums[2] += sums_by(codes, squares, count)
        weights = None if self.weights is None else constant(self.weights, units, "weights")
        ones = Labels(units.levels, np.arange(count))
        first = self.first[:KEPT_VALUES], self.first_units[:KEPT_VALUES]
        context = per_unit(self.context, units, list(found))
        context = replace(context, columns={name: each for name, (each, _) in found.items()})
        kinds = np.unique(self.kinds)[:3]
        return Observed(self.rows, ones, sums, weights, context, kinds, *first, varying)
