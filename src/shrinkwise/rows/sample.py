"""What a method fits: a table's usable rows in standard units, summarised if there are many."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from shrinkwise.arrays import Additive, weighted_quantile
from shrinkwise.errors import InputError
from shrinkwise.rows.block import Block, Units
from shrinkwise.rows.cells import Cells
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.source import Rows

EXACT_ROWS = 2000  # Up to here a fit reads the rows themselves.
WIDEST_RATIO = 1e25  # Eighth powers of standard values must not overflow.
SE_RANGE = (1e-140, 1e140)  # The loss is in squared units.


@dataclass(frozen=True)
class Census(Additive):
    """Counts of each kind of row, and sums over the usable ones."""

    rows: int
    usable: int
    exact: int
    exact_zeros: int
    sum_x: float
    sum_log_se: float
    sized: int
    sum_log_size: float
    sum_square_log_size: float

    @classmethod
    def of(cls, columns: Columns) -> "Census":
        exact_x, usable = columns.x[columns.exact], usable_rows(columns)
        if np.any((usable.se < SE_RANGE[0]) | (usable.se > SE_RANGE[1])):
            raise InputError(
                "Standard errors must lie between 1e-140 and 1e140. Change the units, "
                "and write 0 for an exact row and inf for an unknown one."
            )
        counts = len(columns), len(usable), len(exact_x), int(np.sum(exact_x == 0))
        sizes = np.empty(0) if usable.size is None else usable.log_size
        sizes = sizes[~np.isnan(sizes)]
        size_sums = len(sizes), float(sizes.sum()), float(sizes @ sizes)
        return cls(*counts, float(usable.x.sum()), float(np.log(usable.se).sum()), *size_sums)

    def units(self) -> Units:
        sized = max(self.sized, 1)
        size_origin = self.sum_log_size / sized
        size_variance = self.sum_square_log_size / sized - size_origin**2
        size_unit = size_variance**0.5 if size_variance > 1e-8 else 0.0
        unit = float(np.exp(self.sum_log_se / self.usable))
        return Units(self.sum_x / self.usable, unit, size_origin, size_unit)

    @property
    def missing(self) -> int:
        return self.rows - self.usable - self.exact


@dataclass(frozen=True)
class Sample:
    """`points.weight` counts the rows behind each point. A given centre is the origin, 0."""

    points: Block
    units: Units
    rows: int
    centred: bool

    @cached_property
    def median_log_se(self) -> float:
        return float(weighted_quantile(self.points.log_se, self.points.weight, 0.5))


def usable_rows(columns: Columns) -> Columns:
    usable = columns.usable
    return columns if usable.all() else columns.take(usable)


def summarise_in(units: Units, rows: Rows, census: Census) -> Sample:
    """In the units of a fit that was made earlier."""
    return Sample(_points(rows, census, units), units, census.usable, centred=True)


def summarise(rows: Rows, census: Census, center: float | None) -> Sample:
    """Read the table once more, or twice if outliers put its mean far from its bulk."""
    units = census.units()
    if center is not None:
        units = replace(units, origin=center)
    points = _points(rows, census, units)
    while center is None:
        low, middle, high = weighted_quantile(points.x, points.weight, [0.25, 0.5, 0.75])
        moved = replace(units, origin=float(units.restore(middle)))
        if abs(middle) <= 3 * max(1, high - low) or moved == units:
            break
        units = moved
        points = _points(rows, census, units)
    return Sample(points, units, census.usable, centred=center is not None)


def _points(rows: Rows, census: Census, units: Units) -> Block:
    if census.usable > EXACT_ROWS:
        return rows.total(partial(_cells, units)).points()
    return rows.total(partial(standard_rows, units))


def _cells(units: Units, columns: Columns) -> Cells:
    return Cells.of(standard_rows(units, columns))


def standard_rows(units: Units, columns: Columns) -> Block:
    """The usable rows in standard units."""
    with np.errstate(all="ignore"):
        block = units.standardise(usable_rows(columns))
    near = np.abs(block.x).max(initial=0) < WIDEST_RATIO
    if not (near and np.abs(block.log_se).max(initial=0) < np.log(WIDEST_RATIO)):
        raise InputError(
            f"Some values are over {WIDEST_RATIO:g} times larger or smaller than the typical "
            f"standard error, {units.unit:.3g}. Blank any that stand for a missing value, "
            "and write se = 0 for an exact row."
        )
    return block
