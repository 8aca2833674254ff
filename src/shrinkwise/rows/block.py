"""Rows in standard units, which is all that a method sees."""

from dataclasses import dataclass

import numpy as np

from shrinkwise.arrays import Floats, Indices, PerRow
from shrinkwise.rows.columns import Columns


@dataclass(frozen=True)
class Block(PerRow):
    """Rows with x ~ N(θ, variance).

    `weight` is a row's weight in the sum at hand: how many rows it stands for in a fit, or its
    weight in the loss. `log_se` is what a prior's spread may depend on.
    """

    x: Floats
    variance: Floats
    weight: Floats
    log_se: Floats
    position: Indices | None = None

    def __len__(self) -> int:
        return len(self.x)


@dataclass(frozen=True)
class Units:
    """Standard units: x = origin + unit × standard x. They make every fit equivariant."""

    origin: float
    unit: float

    def standardise(self, columns: Columns) -> Block:
        se = columns.se / self.unit
        x = (columns.x - self.origin) / self.unit
        return Block(x, se * se, np.ones(len(se)), np.log(se), columns.position)

    def restore(self, values: Floats) -> Floats:
        return self.origin + self.unit * values
