"""A table cut by the precision of its rows, so that a few noisy rows cannot drown the others."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import pairwise

import numpy as np

from shrinkwise.core.arrays import Floats, weighted_quantile
from shrinkwise.core.posterior import Posterior
from shrinkwise.loss.sums import LossSums, Pairs
from shrinkwise.rows.block import Block

NARROW = 1.7  # A range of log se that one figure can stand for.
FEWEST_QUARTERED = 100
STEP, MOST_STEPS = 1.0, 20  # In log se.
LEAST_EVENNESS = 0.25  # The share of some rows that effectively hold their noise.
TIED = 1e-6


@dataclass(frozen=True)
class Slices:
    """Cuts in standard log se: at its quartiles and, where it ranges widely, at even steps too."""

    quartiles: Floats = field(default_factory=lambda: np.empty(0))
    cuts: Floats = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, points: Block) -> "Slices":
        low, high = points.log_se.min(), points.log_se.max()
        if high - low < (NARROW if points.weight.sum() < FEWEST_QUARTERED else 0.1):
            return cls()
        quartiles = weighted_quantile(points.log_se, points.weight, [0.25, 0.5, 0.75]) + TIED
        if high - low < NARROW:
            return cls(quartiles, quartiles)
        step = max(STEP, (high - low) / MOST_STEPS)
        steps = quartiles[1] + step * np.arange(-MOST_STEPS, MOST_STEPS)
        return cls(quartiles, np.union1d(quartiles, steps[(steps > low) & (steps < high)]))

    def of_rows(self, block: Block) -> np.ndarray:
        place = np.zeros(len(block), dtype=np.uint8)
        for cut in self.cuts:
            place += block.log_se > cut
        return place

    def quarter(self, place: int) -> int:
        """From 0, the most precise, to 3."""
        return int(self.quartiles.searchsorted(self.cuts[place - 1], "right")) if place else 0


class SlicedSums(dict[int, LossSums]):
    """The sums of each slice that has rows. They merge across blocks, and are never changed."""

    @classmethod
    def of(
        cls, block: Block, posterior: Posterior, places: np.ndarray, repeats: Floats | None = None
    ) -> "SlicedSums":
        """The rows come in the order of their slices, `places`. See `LossSums.of`."""
        ends, sums = [0, *(1 + np.flatnonzero(np.diff(places))).tolist(), len(block)], cls()
        for run in (slice(*pair) for pair in pairwise(ends)):
            repeated = None if repeats is None else repeats[:, run]
            own = LossSums.of(block.take(run), posterior.of_rows(run), repeated)
            sums[int(places[run.start])] = own
        return sums

    def __add__(self, other: "SlicedSums") -> "SlicedSums":
        return SlicedSums(self | {k: self[k] + v if k in self else v for k, v in other.items()})

    def only(self, places: Iterable[int]) -> "SlicedSums":
        kept = {place: self[place] for place in places if place in self}
        return self if len(kept) == len(self) else SlicedSums(kept)

    @cached_property
    def total(self) -> LossSums:
        return reduce(operator.add, (self[place] for place in sorted(self)))

    def settled(self) -> "SlicedSums":
        """With the slope, which is summed across slices, shared out as the rows' variances are."""
        total = self.total
        shares = {k: v.rows_variance / (total.rows_variance or 1) for k, v in self.items()}
        return SlicedSums({k: replace(v, slope=shares[k] * total.slope) for k, v in self.items()})

    def with_pairs(self, pairs: Pairs) -> "SlicedSums":
        """They are shared out as the posterior loss is."""
        total = self.total.posterior or 1
        return SlicedSums({k: v.with_pairs(pairs, v.posterior / total) for k, v in self.items()})

    @cached_property
    def alike(self) -> list[LossSums]:
        """Neighbouring slices merged, from the most precise, while no few rows hold their noise."""
        merged: list[LossSums] = []
        for place in sorted(self):
            both = merged[-1] + self[place] if merged else None
            if both is not None and both.evenness > LEAST_EVENNESS:
                merged[-1] = both
            else:
                merged.append(self[place])
        return merged
