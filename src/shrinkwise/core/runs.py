"""Consecutive rows of an array that belong together, such as the atoms that share a weight."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from shrinkwise.core.arrays import Floats, Indices

WIDE = 64  # From so many columns, `reduceat` is slower than a sparse product.


@dataclass(frozen=True)
class Runs:
    """Runs that begin at `starts`, of `size` rows in all."""

    starts: Indices
    size: int

    @property
    def tied(self) -> bool:
        return len(self.starts) < self.size

    @cached_property
    def _ends(self) -> Indices:
        return np.append(self.starts, self.size)

    @cached_property
    def _lengths(self) -> Indices:
        return self._ends[1:] - self.starts

    @cached_property
    def _adder(self) -> Any:
        return csr_array((np.ones(self.size), np.arange(self.size), self._ends))

    def sums(self, rows: Floats) -> Floats:
        if not self.tied:
            return rows
        if rows.ndim == 1 or rows.shape[1] < WIDE:
            return np.add.reduceat(rows, self.starts)
        return self._adder @ rows

    def repeated(self, by_run: Floats) -> Floats:
        return by_run.repeat(self._lengths, axis=0) if self.tied else by_run
