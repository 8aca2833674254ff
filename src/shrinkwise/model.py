"""A fitted rule in the user's units, applied to any rows: usable, exact or missing."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from shrinkwise.arrays import Floats
from shrinkwise.distribution import NormalMixture
from shrinkwise.loss.table import LossSums
from shrinkwise.methods.base import Prior, Rule
from shrinkwise.rows.block import Block, Units
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.lookup import EXACT_CHUNK

NO_INFORMATION = 1e12  # A missing row is one whose se is this many times the prior's sd.


@dataclass(frozen=True)
class Scored:
    estimate: Floats
    sd: Floats
    sums: LossSums


@dataclass(frozen=True)
class Model:
    rule: Rule
    units: Units
    median_log_se: float

    @cached_property
    def prior(self) -> Prior | None:
        return self.rule.prior(self.units)

    def score(self, columns: Columns) -> Scored:
        """Each row's estimate and sd, and the block's share of the loss."""
        shifts, variances, sums = [], [], []
        for block in self._standardise(columns).chunks(self.rule.rows_at_once):
            posterior = self.rule.posterior(block)
            shifts.append(posterior.shift)
            variances.append(posterior.variance + posterior.fit_variance)
            sums.append(LossSums.of(block, posterior))
        start = np.where(columns.missing, self.units.origin, columns.x)
        estimate = start + self.units.unit * np.concatenate(shifts)
        sd = self.units.unit * np.sqrt(np.maximum(np.concatenate(variances), 0))
        return Scored(
            self._overrule(estimate, columns, columns.x),
            self._overrule(sd, columns, columns.se),
            reduce(operator.add, sums),
        )

    def evaluate(self, question: Callable[[NormalMixture], Floats], columns: Columns) -> Floats:
        """Ask each row's posterior a question in the user's units; rows are the last axis."""
        answers = []
        for block in self._standardise(columns).chunks(EXACT_CHUNK):
            standard = self.rule.distribution(block)
            means, sds = self.units.restore(standard.means), self.units.unit * standard.sds
            answers.append(question(NormalMixture(standard.weights, means, sds)))
        answer = np.concatenate(answers, axis=-1)
        exact = columns.x[columns.exact]
        answer[..., columns.exact] = question(NormalMixture.single(exact, np.zeros(len(exact))))
        return self._blank_unknown(answer, columns)

    def _overrule(self, values: Floats, columns: Columns, if_exact: Floats) -> Floats:
        return self._blank_unknown(np.where(columns.exact, if_exact, values), columns)

    def _blank_unknown(self, values: Floats, columns: Columns) -> Floats:
        """Without a prior, nothing can be said of a missing row."""
        return np.where(columns.missing, np.nan, values) if self.prior is None else values

    def _standardise(self, columns: Columns) -> Block:
        """Rows that are not usable become rows with no information and no weight in the loss."""
        usable = columns.usable
        if usable.all():
            return self.units.standardise(columns)
        typical_se = self.units.unit * np.exp(self.median_log_se)
        x, se = np.where(usable, columns.x, self.units.origin), columns.se
        block = self.units.standardise(replace(columns, x=x, se=np.where(usable, se, typical_se)))
        prior = self.prior
        width = max(1.0, 0 if prior is None else prior.sd / self.units.unit)
        variance = np.where(usable, block.variance, (NO_INFORMATION * width) ** 2)
        return replace(block, variance=variance, weight=block.weight * usable)
