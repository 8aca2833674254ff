"""A costly function of (x, se), tabulated once so that a large table can interpolate it.

Rows outside the grid, or where the function bends too sharply, get the function itself.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from shrinkwise.core.arrays import Floats, weighted_quantile
from shrinkwise.core.threads import in_threads
from shrinkwise.rows.block import NO_INFORMATION, Block

#: From rows to an array (quantities, rows) of values whose natural scale is 1.
RowFunction = Callable[[Block], Floats]

FEWEST_ROWS = 100_000  # Below this, building the grid costs more than it saves.
NODES = np.array([96, 256])  # In log se and in z.
Z_BEND = 6.0  # The grid is even in z up to about here, and geometric beyond.
EXACT_CHUNK = 768


def _coordinates(x: Floats, log_se: Floats) -> Floats:
    return np.array([log_se, np.arcsinh(x * np.exp(-log_se) / Z_BEND)])


def in_chunks(function: RowFunction, block: Block) -> Floats:
    return np.hstack([function(chunk) for chunk in block.chunks(EXACT_CHUNK)])


@dataclass(frozen=True)
class Lookup:
    """`values` has the shape (quantities, log se, z), and is NaN at untrusted nodes."""

    start: Floats
    step: Floats
    values: Floats

    @classmethod
    def of(
        cls, function: RowFunction, points: Block, tolerance: float, finer_from: int
    ) -> "Lookup":
        """The first two quantities are held to the tolerance. All rows must share a df.

        From `finer_from` rows a finer grid pays, by leaving fewer of them to the function.
        """
        places = _coordinates(points.x, points.log_se)
        low, high = np.array(
            [weighted_quantile(p, points.weight, [3e-4, 1 - 3e-4]) for p in places]
        ).T
        low, high, shape = (
            low - 0.05,
            high + 0.05,
            NODES * (1 + (points.weight.sum() >= finer_from)),
        )
        step = (high - low) / (shape - 3)
        log_se, u = (low - step)[:, None] + step[:, None] * np.indices(tuple(shape)).reshape(2, -1)
        x = np.exp(log_se) * Z_BEND * np.sinh(u)
        nodes = Block(x, np.exp(2 * log_se), np.ones(len(x)), log_se, np.zeros(len(x)))
        if points.df is not None:
            nodes = replace(nodes, df=np.full(len(x), points.df[0]))
        values = np.hstack(in_threads(function, list(nodes.chunks(EXACT_CHUNK)))).reshape(
            -1, *shape
        )

        inner = values[:, 1:-1, 1:-1]
        across = values[:, 2:, 1:-1] + values[:, :-2, 1:-1] - 2 * inner
        along = values[:, 1:-1, 2:] + values[:, 1:-1, :-2] - 2 * inner
        # Linear interpolation errs by up to ⅛ of a second difference, and by 1/12 on average.
        # Taking the average off the nodes keeps sums over many rows, such as SURE, unbiased.
        trusted = (np.abs(across) + np.abs(along))[:2].max(axis=0) < 8 * tolerance
        table = np.full(values.shape, np.nan)
        table[:, 1:-1, 1:-1] = np.where(trusted, inner - (across + along) / 12, np.nan)
        return cls(low - step, step, table)

    def interpolate(self, block: Block) -> Floats:
        """NaN for the rows that need the function itself."""
        _, heights, width = self.values.shape
        place = (_coordinates(block.x, block.log_se) - self.start[:, None]) / self.step[:, None]
        place = np.clip(place, 0, [[heights - 1.001], [width - 1.001]])
        cell = place.astype(np.intp)
        (down, right), node = place - cell, cell[0] * width + cell[1]
        node[block.variance >= NO_INFORMATION**2] = 0
        result = np.empty((len(self.values), len(block)))
        for row, values in zip(result, self.values, strict=True):
            a, b, c, d = (values.ravel()[k:].take(node) for k in (0, 1, width, width + 1))
            a += right * (b - a)
            c += right * (d - c)
            row[:] = a + down * (c - a)
        return result
