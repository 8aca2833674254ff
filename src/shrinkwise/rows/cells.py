"""A summary of many rows that merges across blocks and that a fit can treat as a few rows.

Rows fall into cells by standard error, value and size. A cell keeps its count and moments,
and gives them back as four points with the same moments. A smooth sum over those points equals
the sum over the rows up to third order in the cell's width, and a row alone in its cell is exact.
"""

import math
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from shrinkwise.arrays import Floats, Indices
from shrinkwise.rows.block import Block

# Widths in log se and in x/se, by the number of dimensions: with a size, cells must be fewer.
STEPS = {2: (0.12, 0.33), 3: (0.2, 0.5)}
LOG_SIZE_STEP = 0.4  # In standard deviations.
Z_GROWTH = 0.02  # Far from the origin, a cell is this share of its distance wide.
INVERSE_DF_STEP = 0.005
KEY_BITS = 15

# Rows are orthogonal and sum to zero, so the four columns have mean 0 and identity covariance.
_CORNERS = np.array([[1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]], dtype=float)


@dataclass(frozen=True)
class Cells:
    """`sums` holds the count, then first and second moments about the middle of each cell."""

    dims: int
    keys: Indices
    sums: Floats

    @classmethod
    def of(cls, block: Block) -> "Cells":
        se_step, z_step = STEPS[2 if block.log_size is None else 3]
        level = np.rint(block.log_se / se_step)
        z = block.x * np.exp(-se_step * level)
        index = [level, np.rint(np.arcsinh(z * (Z_GROWTH / z_step)) / Z_GROWTH)]
        values = [block.variance, block.x]
        if block.log_size is not None:
            index.append(np.rint(block.log_size / LOG_SIZE_STEP))
            values.append(block.log_size)
        keys = _pack(index)
        if block.df is not None:
            keys += (1 + np.rint(1 / (INVERSE_DF_STEP * block.df)).astype(np.int64)) << 3 * KEY_BITS
        keys, cell = _distinct(keys, index if block.df is None else None)
        middles = _middles(keys, len(values))
        offsets = [value - middle[cell] for value, middle in zip(values, middles, strict=True)]
        products = [a * b for a, b in combinations_with_replacement(offsets, 2)]
        return cls(len(values), keys, _sum_by(cell, [block.weight, *offsets, *products]))

    def __add__(self, other: "Cells") -> "Cells":
        keys, cell = np.unique(np.concatenate([self.keys, other.keys]), return_inverse=True)
        return Cells(self.dims, keys, _sum_by(cell, list(np.hstack([self.sums, other.sums]))))

    def points(self) -> Block:
        dims, count, middles = self.dims, self.sums[0], _middles(self.keys, self.dims)
        mean = self.sums[1 : dims + 1] / count
        covariance = np.zeros((dims, dims, len(count)))
        pairs = combinations_with_replacement(range(dims), 2)
        for (i, j), product in zip(pairs, self.sums[dims + 1 :] / count, strict=True):
            covariance[j, i] = product - mean[i] * mean[j]
        spread = np.einsum("ijc,jp->icp", _cholesky(covariance), _CORNERS[:dims])
        corners = (middles + mean)[:, :, None] + spread
        kept = np.ones((len(count), 4), dtype=bool)
        kept[count == 1, 1:] = False
        variance, x, *log_size = corners[:, kept]
        weight = np.repeat(count / kept.sum(axis=1), kept.sum(axis=1))
        points = Block(x, variance, weight, np.log(variance) / 2, *log_size)
        steps = np.repeat(self.keys >> 3 * KEY_BITS, kept.sum(axis=1))
        if not steps.any():
            return points
        return replace(points, df=1 / (INVERSE_DF_STEP * np.maximum(steps - 1, 0.1)))


def _distinct(keys: Indices, index: list[Floats] | None) -> tuple[Indices, Indices]:
    """np.unique with its inverse, by counting in place of sorting where the cells are close."""
    spans = [int(np.ptp(digit)) + 1 for digit in index or ()] if len(keys) else []
    if not (index and spans and math.prod(spans) < 4 * len(keys)):
        return np.unique(keys, return_inverse=True)
    place = np.ravel_multi_index([(d - d.min()).astype(np.intp) for d in index[::-1]], spans[::-1])
    cell = (np.cumsum(np.bincount(place) > 0) - 1)[place]
    distinct = np.empty(cell.max() + 1, dtype=keys.dtype)
    distinct[cell] = keys
    return distinct, cell


def _sum_by(cell: Indices, columns: list[Floats]) -> Floats:
    return np.array([np.bincount(cell, column) for column in columns])


def _pack(index: list[Floats]) -> Indices:
    keys = np.zeros(len(index[0]), dtype=np.int64)
    for place, digit in enumerate(index):
        keys += (digit.astype(np.int64) + (1 << KEY_BITS - 1)) << KEY_BITS * place
    return keys


def _middles(keys: Indices, dims: int) -> Floats:
    se_step, z_step = STEPS[dims]
    level, step, size = (
        (keys >> KEY_BITS * place) % (1 << KEY_BITS) - (1 << KEY_BITS - 1) for place in range(3)
    )
    se = np.exp(se_step * level)
    x = se * np.sinh(step * Z_GROWTH) * (z_step / Z_GROWTH)
    return np.array([se * se, x, size * LOG_SIZE_STEP][:dims])


def _cholesky(covariance: Floats) -> Floats:
    """Lower factors of many semidefinite matrices, which LAPACK's Cholesky refuses."""
    factor = np.zeros_like(covariance)
    for j in range(len(covariance)):
        rest = covariance[j:, j] - np.einsum("ikc,kc->ic", factor[j:, :j], factor[j, :j])
        pivot = np.sqrt(np.maximum(rest[0], 0))
        np.divide(rest, pivot, out=factor[j:, j], where=pivot > 0)
        # A pivot that is only rounding error must not blow up the entries below it.
        bound = np.sqrt(np.maximum(np.einsum("iic->ic", covariance)[j:], 0))
        factor[j:, j] = np.clip(factor[j:, j], -bound, bound)
    return factor
