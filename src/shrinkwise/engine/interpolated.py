"""Quantiles and tail probabilities of a large table's rows, by interpolation."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.special import ndtr, ndtri

from shrinkwise.core.arrays import Floats
from shrinkwise.core.laws import Law
from shrinkwise.methods.base import Rule
from shrinkwise.rows.block import Block, Units
from shrinkwise.rows.lookup import Lookup

TOLERANCE = 7e-3  # Of the row's se for a quantile, and on the probit scale for a probability.


@dataclass(frozen=True)
class Quantiles:
    levels: tuple[float, ...]

    def smooth(self, law: Law, block: Block, units: Units) -> Floats:
        return (np.array([law.quantile(p) for p in self.levels]) - block.x) / np.exp(block.log_se)

    def restore(self, values: Floats, block: Block, units: Units) -> Floats:
        return units.restore(block.x + values * np.exp(block.log_se))


@dataclass(frozen=True)
class Tails:
    value: float

    def smooth(self, law: Law, block: Block, units: Units) -> Floats:
        value = (self.value - units.origin) / units.unit
        below, above = (np.maximum(p, 1e-300) for p in (law.at_most(value), law.at_least(value)))
        return (np.sign(above - below) * ndtri(np.minimum(below, above)))[None]

    def restore(self, values: Floats, block: Block, units: Units) -> Floats:
        return ndtr(np.vstack([values, -values]))


Question = Quantiles | Tails


@dataclass(frozen=True)
class QuestionTables:
    """Tables for one rule, each built from the fit's `points` when its question is first asked."""

    rule: Rule
    units: Units
    points: Block
    built: dict[Question, Lookup] = field(default_factory=dict)

    def prepare(self, question: Question) -> None:
        if question not in self.built:
            self.built[question] = Lookup.of(
                partial(self._smooth, question), self.points, TOLERANCE, finer_from=700_000
            )

    def _smooth(self, question: Question, block: Block) -> Floats:
        return question.smooth(self.rule.distribution(block), block, self.units)

    def look_up(self, question: Question, block: Block) -> Floats:
        """NaN for the rows that the table cannot serve."""
        return question.restore(self.built[question].interpolate(block), block, self.units)
