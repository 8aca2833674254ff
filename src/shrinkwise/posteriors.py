"""The joint posterior of a table's rows, in the user's units, whatever was fitted."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from shrinkwise.answers import Quantiles, Question, Tails
from shrinkwise.arrays import Floats, Indices, column_dots
from shrinkwise.distribution import Law
from shrinkwise.errors import tail_probability
from shrinkwise.model import Model
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.source import BLOCK_ROWS, in_threads

ROWS_AT_ONCE = 512
FEW_ROWS = 20_000  # Fewer than this are quicker done in full than by building a table.


@dataclass(frozen=True)
class Shared:
    """The part of some rows' errors that they share: factorᵀε + loading·ε[group], ε ~ N(0, 1)."""

    factor: Floats
    loading: Floats
    groups: Indices

    @classmethod
    def of_factor(cls, factor: Floats) -> "Shared":
        return cls(factor, np.zeros(factor.shape[1]), np.zeros(factor.shape[1], dtype=np.intp))

    @property
    def variance(self) -> Floats:
        return column_dots(self.factor, self.factor) + self.loading**2


class Posteriors(ABC):
    bounds: ClassVar[tuple[float, float]] = (-np.inf, np.inf)

    @abstractmethod
    def law(self, rows: Indices) -> Law:
        """The marginal posteriors of a few rows."""

    @abstractmethod
    def shared(self, rows: Indices) -> Shared: ...

    def loading(self, rows: Indices) -> Floats:
        """The loading of `Shared` alone, which may be far cheaper than its factor."""
        return self.shared(rows).loading

    def groups(self, rows: Indices) -> Indices | None:
        """The groups of `Shared`, or None if no error is shared within groups."""
        return None

    def ask(self, question: Callable[[Law], Floats], rows: Indices) -> Floats:
        """An answer for each row, along the last axis."""
        return np.concatenate(in_threads(lambda part: question(self.law(part)), chunks(rows)), -1)

    def quantiles(self, levels: list[float], rows: Indices) -> Floats:
        return self.ask(lambda law: np.array([law.quantile(level) for level in levels]), rows)

    def interval(self, level: float, rows: Indices) -> tuple[Floats, Floats]:
        tail = tail_probability(level)
        low, high = self.quantiles([tail, 1 - tail], rows)
        return np.minimum(low, high), high

    def interval_and_lfsr(self, level: float, rows: Indices) -> Floats:
        """Lower end, upper end and lfsr, from one reading of each row's posterior."""
        tail = tail_probability(level)

        def question(law: Law) -> Floats:
            ends = np.sort([law.quantile(tail), law.quantile(1 - tail)], axis=0)
            return np.vstack([ends, np.minimum(law.at_most(0.0), law.at_least(0.0))])

        return self.ask(question, rows)

    def tails(self, value: float, rows: Indices) -> Floats:
        """P(θ ≤ value) and P(θ ≥ value)."""
        return self.ask(lambda law: np.array([law.at_most(value), law.at_least(value)]), rows)


def chunks(rows: Indices) -> list[Indices]:
    return np.array_split(rows, max(1, -(-len(rows) // ROWS_AT_ONCE)))


@dataclass(frozen=True)
class Plain(Posteriors):
    """Rows that are alike but for their se and size."""

    model: Model
    columns: Columns

    def law(self, rows: Indices) -> Law:
        return self.model.law(self.columns.take(rows))

    def quantiles(self, levels: list[float], rows: Indices) -> Floats:
        return self._looked_up(Quantiles(tuple(levels)), rows, super().quantiles, levels)

    def tails(self, value: float, rows: Indices) -> Floats:
        return self._looked_up(Tails(value), rows, super().tails, value)

    def interval_and_lfsr(self, level: float, rows: Indices) -> Floats:
        if self.model.answers is None:
            return super().interval_and_lfsr(level, rows)
        return np.array([*self.interval(level, rows), self.tails(0.0, rows).min(axis=0)])

    def _looked_up(self, question: Question, rows: Indices, exactly: Any, argument: Any) -> Floats:
        """From the model's table where it has one, and exactly for the rows that it leaves."""
        answers = self.model.answers
        if answers is None or (len(rows) < FEW_ROWS and question not in answers.tables):
            return exactly(argument, rows)
        answers.prepare(question)
        work = partial(self._look_up, question)
        result = np.hstack(in_threads(work, np.array_split(rows, 1 + len(rows) // BLOCK_ROWS)))
        if len(rest := np.flatnonzero(np.isnan(result[0]))):
            result[:, rest] = exactly(argument, rows[rest])
        return result

    def _look_up(self, question: Question, rows: Indices) -> Floats:
        assert self.model.answers is not None
        return self.model.answers.look_up(question, self.model.standardise(self.columns.take(rows)))

    def shared(self, rows: Indices) -> Shared:
        columns = self.columns.take(rows)
        return Shared.of_factor(self.model.factor(columns) * ~columns.exact)
