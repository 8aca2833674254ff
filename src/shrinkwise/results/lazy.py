"""The result of shrinking a lazy polars frame or a Dask frame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from operator import attrgetter
from typing import Any

import numpy as np
import polars as pl

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import InputError, finite_number, on_scale
from shrinkwise.engine.model import Model
from shrinkwise.engine.out_of_core import PlacedBatch, Placer, Streamed
from shrinkwise.loss import Loss
from shrinkwise.results.added import ADDED, RAW
from shrinkwise.results.by_batch import (
    Drawer,
    batch_results,
    chance_above,
    has_status,
    robust_rule,
    stacked,
)
from shrinkwise.results.choosing import svalues
from shrinkwise.results.decisions import require_few_draws
from shrinkwise.results.fit import Findings, Fit
from shrinkwise.results.glimpse import Glimpse
from shrinkwise.results.lazy_columns import LazyColumns
from shrinkwise.results.picking import EffectSums, Highest, PickedSums, Picker, Sure
from shrinkwise.results.robust import RobustIntervals, RobustRule
from shrinkwise.results.shipping import Stakes, stakes
from shrinkwise.results.summary import Summary
from shrinkwise.results.summing import Effect, compounding
from shrinkwise.rows.arm_survey import ArmSurvey
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.frames import with_coefficients
from shrinkwise.rows.source import MemoryRows
from shrinkwise.rows.stream import Stream
from shrinkwise.storage.saved import SavedPrior


@dataclass(frozen=True)
class Selected:
    """Rows that a rule picks from a lazy frame. As an array it is their mask."""

    found: Streamed
    picker: Picker

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(_each_row(self.found, self.picker), dtype=dtype)

    @cached_property
    def sums(self) -> PickedSums:
        return self.compounded("no")

    def compounded(self, unit: str) -> PickedSums:
        work = partial(_picked, self.found.placer, self.picker, unit)
        return self.found.rows.total(work, self.found.step)

    def sum(self) -> int:
        """Their number."""
        return self.sums.both.rows


def _each_row(found: Streamed, work: Callable[[PlacedBatch], np.ndarray]) -> np.ndarray:
    return np.concatenate(found.rows.total(partial(_listed, found.placer, work), found.step), -1)


def _listed(placer: Placer, work: Any, columns: Columns) -> list[np.ndarray]:
    return [work(placer.batch(columns))]


def _picked(placer: Placer, picker: Picker, unit: str, columns: Columns) -> PickedSums:
    return PickedSums.of(batch := placer.batch(columns), picker(batch), unit)


def _contrasted(placer: Placer, by_place: dict[int, float] | None, columns: Columns) -> EffectSums:
    """Unless they are given `by_place`, the coefficients are the rows' marks."""
    coefficients = np.zeros(len(columns)) if by_place is not None else np.asarray(columns.marks)
    for place, value in (by_place or {}).items():
        if 0 <= place - columns.start < len(columns):
            coefficients[place - columns.start] = value
    return EffectSums.of(placer.batch(columns), coefficients)


def _stakes(threshold: float, batch: PlacedBatch) -> Floats:
    return np.array([*vars(stakes(batch.joint, threshold)).values()])


def _robust(rule: RobustRule, batch: PlacedBatch) -> Floats:
    return np.array([*rule.intervals(batch.with_se, batch.placer.model).to_columns().values()])


def _is_marked(batch: PlacedBatch) -> np.ndarray:
    return np.asarray(batch.columns.marks) > 0


@dataclass(frozen=True, repr=False)
class LazyFit(Findings, LazyColumns):
    """The fit of a lazy frame. `rows` are a column's name, or from `top` or `discoveries`."""

    summary: Summary
    model: Model
    found: Streamed
    frame: Any
    rows: Stream
    arms: ArmSurvey | None = None

    @classmethod
    def of(
        cls, found: Streamed, frame: Any, rows: Stream, said: Sequence[str], arms: ArmSurvey | None
    ) -> "LazyFit":
        summary = Summary.of(found.trained, found.sums(), [*said, *(arms.said if arms else ())])
        return cls(summary, found.trained.model, found, frame, rows, arms)

    @cached_property
    def _signed(self) -> Streamed:
        found = self.found.with_signs()
        found.trained.model.prepare(None)
        return found

    @property
    def judged(self) -> Model:
        return self._signed.trained.model

    @property
    def saved(self) -> SavedPrior:
        return SavedPrior(self._signed.to_save())

    def _selected(self, rows: str | Selected) -> Selected:
        if isinstance(rows, Selected):
            return rows
        return Selected(self._among(rows, self._signed), _is_marked)

    def _among(self, name: str, found: Streamed) -> Streamed:
        """With no weight on the rows where that column is not true."""
        return replace(found, rows=self._marked(name).mapped(found.placer.prepared), exact=None)

    def top(self, count: int = 1, *, raw: bool = False) -> Selected:
        """The highest rows of each group, or of the table."""
        return Selected(self._signed, Highest.of(self.found, count, raw))

    def discoveries(self, false_sign_rate: float = 0.05, side: str = "both") -> Selected:
        return Selected(self._signed, Sure.of(self._signed, false_sign_rate, side))

    @cached_property
    def null_share(self) -> float:
        return Sure.of(self._signed, 0.05, "both").null_share

    def false_sign_rate(self, rows: str | Selected) -> float:
        sums = self._selected(rows).sums
        return sums.wrong / max(sums.both.rows, 1)

    def total(self, rows: str | Selected, level: float = 0.95, *, compound: Any = None) -> Effect:
        unit = compounding(compound, bool(self.arms and self.arms.lifts))
        chosen = self._selected(rows)
        sums = chosen.sums if unit == "no" else chosen.compounded(unit)
        return sums.both.effect(self.found, level, unit)

    def contrast(self, coefficients: str | dict[int, float], level: float = 0.95) -> Effect:
        """The coefficients are a column's name, or a dict by the rows' positions."""
        found, rows, by_place = self.found, self.found.rows, None
        if isinstance(coefficients, str):
            rows = with_coefficients(self.frame, self.rows, coefficients)
            rows = rows.mapped(found.placer.prepared)
        elif isinstance(coefficients, dict) and all(map(self._has_row, coefficients)):
            by_place = {int(k): finite_number(v, "coefficients") for k, v in coefficients.items()}
        else:
            raise InputError(
                "With a lazy frame, give the coefficients as a column's name, or as a dict by the "
                "rows' positions."
            )
        sums = rows.total(partial(_contrasted, found.placer, by_place), found.step)
        return sums.effect(found, level)

    def _has_row(self, place: Any) -> bool:
        return isinstance(place, Integral) and 0 <= int(place) < self.summary.rows

    @cached_property
    def lfdr(self) -> Floats:
        return _each_row(self._signed, attrgetter("signs.lfdr"))

    @cached_property
    def svalue(self) -> Floats:
        return svalues(self.lfsr, _each_row(self.found, attrgetter("columns.missing")))

    def prob_above(self, threshold: float | None = None) -> Floats:
        value = 0.0 if threshold is None else on_scale(threshold, "threshold", self.model.ratios)
        self.model.prepare(None, value)
        return _each_row(self.found, partial(chance_above, value))

    def stakes(self, threshold: float | None = None) -> Stakes:
        value = self.reference if threshold is None else threshold
        work = partial(_stakes, on_scale(value, "threshold", self.model.ratios))
        gain, shipped, dropped, ship = _each_row(self.found, work)
        return Stakes(gain, shipped, dropped, ship > 0)

    def draws(self, count: int = 1000, *, rng: Any = 0) -> Floats:
        require_few_draws(count, self.summary.rows)
        return _each_row(self.found, Drawer.of(self.found, count, rng))

    def robust_interval(self, level: float = 0.95) -> RobustIntervals:
        rule = robust_rule(self.found, level)
        return rule.reported(*_each_row(self.found, partial(_robust, rule)))

    def loss_of(self, rows: str | Selected, *, chosen: bool | None = None) -> Loss:
        if isinstance(rows, Selected):
            sums, chosen = self.found.settled(rows.sums.loss), chosen is not False
        else:  # That needs no signs, which take passes of their own.
            sums = self._among(rows, self.found).sums()
        return self.summary.appraiser.part(sums.settled(), self.loss, chosen)

    @cached_property
    def glimpse(self) -> Fit:
        """Some thousands of rows and both ends, for pictures."""
        work = partial(_glimpse, self.found.placer, self.summary.rows)
        seen = self.found.rows.total(work, self.found.step)
        fit = seen.fit(self.found, self.summary)
        fit.inputs.ids = seen.table.to_series().to_numpy()
        return fit

    def _adding(self, level: float) -> tuple[Callable[[Columns], Any], dict[str, np.ndarray]]:
        self.judged.prepare(level)
        empty = {name: np.empty(0) for name in (*RAW * bool(self.arms), *ADDED)}
        if status := has_status(self.found):
            empty["status"] = np.empty(0, dtype=str)
        return partial(_results, self._signed.placer, self.found.step, level, status), empty


def _glimpse(placer: Placer, rows: int, columns: Columns) -> Glimpse:
    return Glimpse.of(placer.batch(columns), rows, True, pl.DataFrame(), {})


def _results(
    placer: Placer, step: int, level: float, status: bool, columns: Columns
) -> dict[str, np.ndarray]:
    rows = MemoryRows(placer.prepared(columns))
    return stacked(rows.map(lambda block: batch_results(placer.batch(block), level, status), step))
