"""Rows picked from a stream: the rule that picks them, and what they come to."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from shrinkwise.core.arrays import Additive, Floats, Indices, Mask, sums_by
from shrinkwise.core.errors import finite_number
from shrinkwise.engine.out_of_core import BatchSums, PlacedBatch, Placer, Streamed
from shrinkwise.engine.signs import Sides
from shrinkwise.results.choosing import considered
from shrinkwise.results.decisions import leaders
from shrinkwise.results.summing import FEW_ROWS, Effect, LinearSums, LogSums, compounded, effect
from shrinkwise.rows.columns import Columns

BINS, BINS_A_UNIT = 66_000, 10_000  # Of log(1 − log lfsr).


class Picker(Protocol):
    def __call__(self, batch: PlacedBatch) -> Mask: ...


@dataclass(frozen=True)
class Highest:
    """The `count` highest rows of each group so far. A row with a blank group is its own."""

    count: int
    groups: Indices
    values: Floats
    places: Indices

    @classmethod
    def of(cls, found: Streamed, count: int, raw: bool) -> "Highest":
        return found.rows.total(partial(cls._of_block, found.placer, count, raw), found.step)

    @classmethod
    def _of_block(cls, placer: Placer, count: int, raw: bool, columns: Columns) -> "Highest":
        values = columns.x if raw else placer.batch(columns).scored.estimate
        places, labels = (
            columns.start + np.arange(len(columns)),
            columns.context and columns.context.groups,
        )
        groups = np.where(labels.codes < 0, -1 - places, labels.codes) if labels else 0 * places
        return cls(count, groups, np.where(columns.missing, np.nan, values), places)._trimmed()

    def _trimmed(self) -> "Highest":
        kept = leaders(self.values, self.groups, self.count)
        return Highest(self.count, self.groups[kept], self.values[kept], self.places[kept])

    def __add__(self, other: "Highest") -> "Highest":
        both = (
            np.append(getattr(self, k), getattr(other, k)) for k in ("groups", "values", "places")
        )
        return Highest(self.count, *both)._trimmed()

    def __call__(self, batch: PlacedBatch) -> Mask:
        start, rows = batch.columns.start, len(batch.columns)
        first, last = np.searchsorted(self.places, [start, start + rows])
        return np.bincount(self.places[first:last] - start, minlength=rows) > 0


def _bins(lfsr: Floats) -> Indices:
    """The surest rows come first."""
    depth = np.log1p(-np.log(np.clip(np.nan_to_num(lfsr, nan=1), 1e-300, 1)))
    return BINS - 1 - (BINS_A_UNIT * depth).astype(np.intp)


@dataclass(frozen=True)
class Sure:
    """The rows on a `side` whose lfsr is in the first so many bins. Each bin has its s-value."""

    side: str
    bins: int
    svalues: Floats
    null_share: float

    @classmethod
    def of(cls, found: Streamed, false_sign_rate: float, side: str) -> "Sure":
        work = partial(cls._of_block, found.placer, side)
        return cls.of_counts(found.rows.total(work, found.step), false_sign_rate, side)

    @classmethod
    def of_counts(cls, counts: Floats, false_sign_rate: float, side: str) -> "Sure":
        rate = finite_number(false_sign_rate, "false_sign_rate")
        rows, wrong, own_rows, own_wrong, nulls = counts.cumsum(axis=1)
        bins = np.sum(own_wrong <= rate * own_rows)
        return cls(
            side, int(bins), wrong / np.maximum(rows, 1), float(nulls[-1] / max(rows[-1], 1))
        )

    @classmethod
    def _of_block(cls, placer: Placer, side: str, columns: Columns) -> Floats:
        return cls.counts(placer.batch(columns).signs, columns.missing, side)

    @staticmethod
    def counts(signs: Sides, missing: Mask, side: str) -> Floats:
        """Of rows, or of the cells of several outcomes."""
        known, own, bins = ~missing, considered(signs, missing, side), _bins(signs.lfsr).ravel()
        terms = known, known * signs.lfsr, own, own * signs.lfsr, known * signs.lfdr
        return np.array([sums_by(bins, np.nan_to_num(1.0 * term).ravel(), BINS) for term in terms])

    def __call__(self, batch: PlacedBatch) -> Mask:
        return self.among(batch.signs, batch.columns.missing)

    def among(self, signs: Sides, missing: Mask) -> Mask:
        return considered(signs, missing, self.side) & (_bins(signs.lfsr) < self.bins)

    def to_columns(self, signs: Sides, missing: Mask) -> dict[str, Floats]:
        return {
            "svalue": np.where(missing, np.nan, self.svalues[_bins(signs.lfsr)]),
            "lfdr": signs.lfdr,
        }


@dataclass(frozen=True)
class EffectSums:
    """Of rows with coefficients. While they are `few`, they are kept, and answered as in memory.

    `logs` is 0 unless they compound.
    """

    rows: int
    line: LinearSums
    logs: Any
    few: list[tuple[Columns, Floats, Indices]]

    @classmethod
    def of(cls, batch: PlacedBatch, coefficients: Floats, unit: str = "no") -> "EffectSums":
        rows, nodes = np.flatnonzero(coefficients), batch.placer.nodes
        own = batch.joint, batch.scored.sd
        line = LinearSums.of(*own, batch.columns.x, coefficients, nodes)
        logs = 0 if unit == "no" else LogSums.of(*own, coefficients, unit, nodes)
        if not 0 < len(rows) <= FEW_ROWS:
            return cls(len(rows), line, logs, [])
        kept = Columns.join([batch.columns.take(rows)])
        few = [(kept, coefficients[rows], batch.columns.start + rows)]
        return cls(len(rows), line, logs, few)

    def __add__(self, other: "EffectSums") -> "EffectSums":
        few = (self.few + other.few) * ((rows := self.rows + other.rows) <= FEW_ROWS)
        return EffectSums(rows, self.line + other.line, self.logs + other.logs, few)

    def effect(self, found: Streamed, level: float, unit: str = "no", scale: float = 1.0) -> Effect:
        if not self.few:
            if unit != "no":
                return self.logs.effect(unit, level, found.factored)
            return self.line.effect(found.trained.model.shown, level, found.factored, scale)
        parts, coefficients, places = zip(*self.few, strict=True)
        order = np.argsort(np.concatenate(places))
        batch = found.together(Columns.join(parts).take(order))
        weights = scale * np.concatenate(coefficients)[order]
        if unit != "no":
            return compounded(batch.joint, batch.scored.sd, weights, unit, level)
        return effect(batch.joint, batch.scored.sd, batch.columns.x, weights, level)


@dataclass(frozen=True)
class PickedSums(Additive):
    """`wrong` is the sum of the picked rows' lfsr."""

    above: EffectSums
    below: EffectSums
    wrong: float
    loss: BatchSums

    @classmethod
    def of(cls, batch: PlacedBatch, picked: Mask, unit: str = "no") -> "PickedSums":
        """`unit` is that of lifts which compound."""
        up = batch.scored.estimate > batch.placer.model.reference
        above, below = (EffectSums.of(batch, 1.0 * (picked & side), unit) for side in (up, ~up))
        return cls(above, below, float(batch.signs.lfsr[picked].sum()), batch.sums(picked))

    @property
    def both(self) -> EffectSums:
        return self.above + self.below
