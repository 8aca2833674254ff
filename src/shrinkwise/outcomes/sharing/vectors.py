"""Rows of several outcomes, and their noise."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from shrinkwise.core.arrays import Floats, Indices, Mask
from shrinkwise.core.threads import once

BLANK = 1e40  # The variance of a cell that was not measured.
TELLING_VARIANCES = 1e-4, 1e8
MANY_VALUES = 20_000


@dataclass(frozen=True)
class Vectors:
    """A blank has x = 0. `reference` is what each cell's sign is judged against.

    `correlation` is that of the noise: None, one matrix, or one for each row along a first axis.
    `df` is that of variances which were estimated.
    """

    x: Floats
    variance: Floats
    reference: Floats
    correlation: Floats | None = None
    df: Floats | None = None

    def __len__(self) -> int:
        return self.x.shape[1]

    @property
    def width(self) -> int:
        return len(self.x)

    @property
    def are_many(self) -> bool:
        """Enough for threads to pay."""
        return self.x.size * (1 if self.correlation is None else self.width / 2) > MANY_VALUES

    @once
    def seen(self) -> Mask:
        return self.variance < BLANK

    @once
    def se(self) -> Floats:
        """0 for a blank."""
        return np.sqrt(self.variance) * self.seen

    @once
    def log_se(self) -> Floats:
        """Each row's mean."""
        logs = np.log(np.clip(self.variance, *TELLING_VARIANCES)) * self.seen
        return logs.sum(axis=0) / (2 * np.maximum(self.seen.sum(axis=0), 1))

    def take(self, rows: slice | Indices) -> "Vectors":
        correlation = self.correlation
        if correlation is not None and correlation.ndim == 3:
            correlation = correlation[rows]
        parts = self.x, self.variance, self.reference
        x, variance, reference = (np.ascontiguousarray(part[:, rows]) for part in parts)
        return Vectors(
            x, variance, reference, correlation, None if self.df is None else self.df[:, rows]
        )

    def chunks(self, rows: int) -> Iterator["Vectors"]:
        if len(self) <= rows:
            return iter([self])
        return (self.take(slice(start, start + rows)) for start in range(0, len(self), rows))

    def with_correlation(self, correlation: Floats | None) -> "Vectors":
        return replace(self, correlation=correlation)

    def covariance(self) -> Floats:
        """An array (rows, outcomes, outcomes), with 0 for blanks."""
        correlation = np.eye(self.width) if self.correlation is None else self.correlation
        return self.se.T[:, :, None] * correlation * self.se.T[:, None, :]

    @once
    def side_by_side(self) -> Floats:
        """The same with the rows last."""
        return np.ascontiguousarray(np.moveaxis(self.covariance(), 0, 2))

    def times_noise(self, values: Floats) -> Floats:
        """Each row's covariance times its vectors in `values`."""
        if self.correlation is None:
            return self.variance * values
        if self.correlation.ndim == 2:
            mixed = self.correlation @ (self.se * values)
        else:
            mixed = np.einsum("njl,...ln->...jn", self.correlation, self.se * values, optimize=True)
        return self.se * mixed if self.seen.all() else self.se * mixed + BLANK * ~self.seen * values
