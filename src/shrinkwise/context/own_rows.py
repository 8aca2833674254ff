"""Which of some rows were among those that a context was fitted to, so that none counts twice."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shrinkwise.context.outliers import ordinary_rows
from shrinkwise.core.arrays import Floats, Mask
from shrinkwise.likelihoods.interface import Likelihood
from shrinkwise.rows.columns import Columns

Keys = NDArray[np.uint64]
GRID = 1 << 16  # Values are rounded to this share of a typical se, so rounding error is no change.


def row_keys(*values: Floats) -> Keys:
    """A hash of each row, by SplitMix64. It is part of the stored format."""
    keys = np.zeros(len(values[0]), dtype=np.uint64)
    for column in values:
        keys += (np.rint(GRID * column) + 0.0).view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            keys ^= keys >> np.uint64(shift)
            keys *= np.uint64(factor)
    return keys


@dataclass(frozen=True)
class WholeTable:
    """All that version 1 kept of its rows: one digest, and whether outliers were left out."""

    digest: str
    screened: bool

    def among(self, likelihood: Likelihood, columns: Columns) -> Mask:
        pair = (columns.count, columns.size) if likelihood.link_name else (columns.x, columns.se)
        digest = hashlib.sha256(np.nan_to_num(np.array(pair, dtype="<f8")).tobytes()).hexdigest()
        if digest != self.digest:
            return np.zeros(len(columns), dtype=bool)
        return ordinary_rows(likelihood, columns) if self.screened else columns.usable
