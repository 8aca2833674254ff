"""The joint posterior of a table's rows, in the user's units, whatever was fitted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shrinkwise.core.arrays import Floats, Indices
from shrinkwise.core.common_error import Shared
from shrinkwise.core.errors import tail_probability
from shrinkwise.core.laws import Law
from shrinkwise.core.threads import in_runs, in_threads, serial_blas
from shrinkwise.engine.interpolated import Quantiles, Question, QuestionTables, Tails
from shrinkwise.engine.model import Model
from shrinkwise.engine.placing import Placed
from shrinkwise.likelihoods.charted import alike_together
from shrinkwise.rows.source import BLOCK_ROWS

ROWS_AT_ONCE = 512
FEW_ROWS = 5000  # Fewer than this are quicker done in full than by building a table.


@dataclass(frozen=True)
class Joint:
    model: Model
    placed: Placed
    estimate: Floats

    @property
    def bounds(self) -> tuple[float, float]:
        return self.model.likelihood.bounds

    def law(self, rows: Indices) -> Law:
        """The marginal posteriors of a few rows."""
        placed = self.placed.take(rows)
        law, lift, columns = self.model.law(placed.seen), placed.lift, placed.columns
        if lift is not None:
            law = law.transformed(lift.base, lift.gain, lift.rest_sd**2)
        law = law.fixed(columns.exact, columns.x)
        return law if self.model.rule_prior else law.fixed(columns.missing, np.nan * columns.x)

    @cached_property
    def _covariance_root(self) -> Floats:
        assert self.placed.covariance is not None
        variances, directions = np.linalg.eigh(self.placed.covariance)
        return (directions * np.sqrt(np.maximum(variances, 0))).T

    def shared(self, rows: Indices) -> Shared:
        placed = self.placed.take(rows)
        uncertain = ~placed.columns.exact
        if self.placed.covariance is not None:
            return Shared.of_factor(uncertain * self._covariance_root[:, rows])
        gain = uncertain if placed.lift is None else uncertain * placed.lift.gain
        factor, common = gain * self.model.factor(placed.seen), placed.shared
        if common is None:
            return Shared.of_factor(factor)
        return replace(common, factor=np.vstack([factor, common.factor]))

    @cached_property
    def within_groups(self) -> Shared | None:
        """All rows' errors through their centres; None if no error is shared within groups."""
        shared = self.placed.shared
        return shared if shared is not None and shared.local.any() else None

    def ask(self, question: Callable[[Law], Floats], rows: Indices) -> Floats:
        """An answer for each row, along the last axis. Equal rows are worked out once."""
        kinds = self.model.likelihood.distinct(self.placed.seen, rows)
        step = max(2 * ROWS_AT_ONCE, self.model.rule.in_full().rows_at_once // 4)
        asked = rows if kinds is None else rows[kinds[0]]

        def of_some(some: Indices) -> Floats:
            return question(self.law(asked[some]))

        with serial_blas:
            if self.model.rule.interpolates:  # Only such costly laws repay the sorting.
                seen = self.placed.seen
                answers = alike_together(of_some, seen.x[asked], seen.se[asked], step)
            else:
                answers = np.concatenate(
                    in_threads(of_some, chunks(np.arange(len(asked)), step)), -1
                )
        return answers if kinds is None else answers[..., kinds[1]]

    def quantiles(self, levels: list[float], rows: Indices) -> Floats:
        return self._looked_up(Quantiles(tuple(levels)), lambda law: law.quantiles(levels), rows)

    @cached_property
    def _intervals(self) -> dict[float, tuple[Floats, Floats]]:
        return {}

    def keep_interval(self, level: float) -> None:
        self._intervals[level] = self.interval(level, np.arange(len(self.estimate)))

    def interval(self, level: float, rows: Indices) -> tuple[Floats, Floats]:
        tail = tail_probability(level)
        if kept := self._intervals.get(level):
            return kept[0][rows], kept[1][rows]
        ends = self._looked_up(
            Quantiles((tail, 1 - tail), ends=True), lambda law: law.interval(tail), rows
        )
        # A posterior can be so skewed that its mean lies outside its quantiles.
        low, high, estimate = np.minimum(*ends), ends[1], self.estimate[rows]
        # A named method's point mass keeps its textbook interval.
        moved = (low != high) | bool(self.model.likelihood.link_name)
        np.minimum(low, estimate, out=low, where=moved)
        np.maximum(high, estimate, out=high, where=moved)
        return low, high

    def tails(self, value: float, rows: Indices) -> Floats:
        """P(θ ≤ value) and P(θ ≥ value)."""
        return self._looked_up(Tails(value), lambda law: _tails(law, value), rows)

    def _tables_for(self, question: Question) -> QuestionTables | None:
        """A subclass with a `law` of its own has none."""
        return self.model.tables_for(question)

    def _looked_up(
        self, question: Question, exactly: Callable[[Law], Floats], rows: Indices
    ) -> Floats:
        """From the model's table where it has one, and exactly for the rows that it leaves."""
        tables = self._tables_for(question)
        if tables is None or (len(rows) < FEW_ROWS and question not in tables.built):
            return self.ask(exactly, rows)
        tables.prepare(question)
        result = in_runs(
            lambda some: self._look_up(tables, question, rows[some]), len(rows), BLOCK_ROWS
        )
        if len(rest := np.flatnonzero(np.isnan(result[0]))):
            result[:, rest] = self.ask(exactly, rows[rest])
        return result

    def _look_up(self, tables: QuestionTables, question: Question, rows: Indices) -> Floats:
        run = slice(rows[0], rows[-1] + 1) if len(rows) and (np.diff(rows) == 1).all() else rows
        found = tables.look_up(question, self.model.standardise(self.placed.seen.take(run)))
        if self.placed.lift is None or not isinstance(question, Quantiles):
            return found
        lift = self.placed.lift.take(run)
        return lift.base + lift.gain * found


def _tails(law: Law, value: float) -> Floats:
    return np.array([law.at_most(value), law.at_least(value)])


def chunks(rows: Indices, most: int = ROWS_AT_ONCE) -> list[Indices]:
    return np.array_split(rows, max(1, -(-len(rows) // most)))
