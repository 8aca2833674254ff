"""A summary of many rows that merges across blocks and that a fit can treat as a few rows.

Rows fall into cells by standard error and by value. A cell keeps its count, means and covariances,
and gives them back as four points with the same moments. A smooth sum over those points equals
the sum over the rows up to third order in the cell's width, and a row alone in its cell is exact.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from shrinkwise.arrays import Floats, Indices
from shrinkwise.rows.block import Block

LOG_SE_STEP = 0.2
Z_STEP = 0.5
Z_GROWTH = 0.02  # Far from the origin, a cell is this share of its distance wide.
KEY_BITS = 16

# Rows are orthogonal and sum to zero, so the four columns have mean 0 and identity covariance.
_CORNERS = np.array([[1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]], dtype=float)


@dataclass(frozen=True)
class Cells:
    """`sums` holds the count, then first and second moments about the middle of each cell."""

    keys: Indices
    sums: Floats

    @classmethod
    def of(cls, block: Block) -> "Cells":
        level = np.rint(block.log_se / LOG_SE_STEP)
        z = block.x * np.exp(-LOG_SE_STEP * level)
        index = np.array([level, np.rint(np.arcsinh(z * (Z_GROWTH / Z_STEP)) / Z_GROWTH)])
        keys, cell = np.unique(_pack(index), return_inverse=True)
        middles = _middles(keys)
        offsets = [v - m[cell] for v, m in zip((block.variance, block.x), middles, strict=True)]
        products = [a * b for a, b in combinations_with_replacement(offsets, 2)]
        return cls(keys, _sum_by(cell, [block.weight, *offsets, *products]))

    def __add__(self, other: "Cells") -> "Cells":
        keys, cell = np.unique(np.concatenate([self.keys, other.keys]), return_inverse=True)
        return Cells(keys, _sum_by(cell, list(np.hstack([self.sums, other.sums]))))

    def points(self) -> Block:
        middles = _middles(self.keys)
        dims, count = len(middles), self.sums[0]
        mean = self.sums[1 : dims + 1] / count
        covariance = np.zeros((dims, dims, len(count)))
        pairs = combinations_with_replacement(range(dims), 2)
        for (i, j), product in zip(pairs, self.sums[dims + 1 :] / count, strict=True):
            covariance[j, i] = product - mean[i] * mean[j]
        spread = np.einsum("ijc,jp->icp", _cholesky(covariance), _CORNERS[:dims])
        corners = (middles + mean)[:, :, None] + spread
        kept = np.ones((len(count), 4), dtype=bool)
        kept[count == 1, 1:] = False
        variance, x = corners[:, kept]
        weight = np.repeat(count / kept.sum(axis=1), kept.sum(axis=1))
        return Block(x, variance, weight, np.log(variance) / 2)


def _sum_by(cell: Indices, columns: list[Floats]) -> Floats:
    return np.array([np.bincount(cell, column) for column in columns])


def _pack(index: Floats) -> Indices:
    digits = index.astype(np.int64) + (1 << KEY_BITS - 1)
    return sum(digit << KEY_BITS * place for place, digit in enumerate(digits))  # type: ignore[return-value]


def _middles(keys: Indices) -> Floats:
    level, step = (
        (keys >> KEY_BITS * place) % (1 << KEY_BITS) - (1 << KEY_BITS - 1) for place in range(2)
    )
    se = np.exp(LOG_SE_STEP * level)
    return np.array([se * se, se * np.sinh(step * Z_GROWTH) * (Z_STEP / Z_GROWTH)])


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
