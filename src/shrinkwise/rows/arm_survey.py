"""What the reading of two arms needs to know of the whole table, as sums that merge."""

from dataclasses import dataclass, field, replace

import numpy as np

from shrinkwise.core.arrays import Additive, Floats
from shrinkwise.core.text import count_rows

SPARSE_CELL, MANY_SPARSE = 5, 30  # The bias of fewer sparse rows is small beside their noise.
# How far the normal model of a 2 × 2 table may miss, relative to its variance. By simulation.
MOST_NOISE_ERROR, NOISE_ERROR_AT_1 = 0.18, 1.2
BINS, BINS_A_UNIT = 4000, 100  # Of the log of a row's smallest expected cell.
KEPT_CONTROLS = 200_000


@dataclass(frozen=True)
class CellSums(Additive):
    """Of 2 × 2 tables: the rows with an empty cell and with a sparse one, and the pooled odds."""

    empty: int
    sparse: int
    odds: Floats
    by_fewest: Floats

    @classmethod
    def of(cls, a: Floats, n1: Floats, c: Floats, n2: Floats) -> "CellSums":
        fewest = fewest_expected(a, n1, c, n2)
        bins = np.rint(BINS_A_UNIT * np.log1p(np.nan_to_num(fewest))).clip(0, BINS - 1)
        odds = np.nansum([a * (n2 - c), c * (n1 - a)] / (n1 + n2), axis=1)
        counts = int(has_empty_cell(a, n1, c, n2).sum()), int(np.sum(fewest < SPARSE_CELL))
        return cls(*counts, odds, 1.0 * np.bincount(bins.astype(np.intp), minlength=BINS))

    @property
    def odds_ratio(self) -> float:
        """Mantel and Haenszel's."""
        return float((self.odds[0] + 0.5) / (self.odds[1] + 0.5))


def has_empty_cell(a: Floats, n1: Floats, c: Floats, n2: Floats) -> np.ndarray:
    return (a == 0) | (a == n1) | (c == 0) | (c == n2)


def fewest_expected(a: Floats, n1: Floats, c: Floats, n2: Floats) -> Floats:
    """In any of a row's cells."""
    return np.minimum(a + c, n1 + n2 - a - c) * np.minimum(n1, n2) / (n1 + n2)


@dataclass(frozen=True)
class ArmSurvey:
    """`reading` says what was taken for what, and `small` whether any mean is of few values.

    On a stream, `controls` are the lowest hashes of those that can be told apart. Equal controls
    hash alike, so in any batches both are kept or neither, and a repeat shows a `shared` one.
    """

    measure: str
    reading: tuple[str, ...]
    small: bool = False
    cells: CellSums | None = None
    controls: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=np.uint64))
    shared: bool = False

    def with_controls(self, hashes: np.ndarray) -> "ArmSurvey":
        distinct = np.unique(hashes)
        shared = self.shared or len(distinct) < len(hashes)
        return replace(self, controls=distinct[:KEPT_CONTROLS], shared=shared)

    def __add__(self, other: "ArmSurvey") -> "ArmSurvey":
        cells = self.cells and other.cells and self.cells + other.cells
        either = {"small": self.small or other.small, "shared": self.shared or other.shared}
        both = replace(self, cells=cells, **either)  # type: ignore[arg-type]
        return both.with_controls(np.append(self.controls, other.controls))

    @property
    def lifts(self) -> bool:
        return self.measure == "lift"

    @property
    def steadies(self) -> bool:
        """Whether sparse rows are measured from the pooled odds ratio."""
        return bool(
            self.cells and self.measure != "difference" and self.cells.sparse >= MANY_SPARSE
        )

    @property
    def noise_error(self) -> float:
        if self.cells is None:
            return 0.0
        below = self.cells.by_fewest.cumsum()
        typical = np.exp(np.searchsorted(below, below[-1] / 2) / BINS_A_UNIT)
        return float(min(MOST_NOISE_ERROR, NOISE_ERROR_AT_1 / np.sqrt(typical)))

    @property
    def said(self) -> list[str]:
        said = list(self.reading)
        if self.cells and self.cells.empty:
            said.append(f"{count_rows(self.cells.empty)} with an empty cell: ½ added to all 4.")
        if self.cells and self.steadies:
            said.append(
                f"{count_rows(self.cells.sparse)} expect under {SPARSE_CELL} in some cell, where "
                "the usual effect is biased. Those are shrunk from a step about the pooled odds "
                "ratio instead."
            )
        return said
