"""A fitted rule in the user's units, applied to any rows: usable, exact or missing."""

import operator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np

from shrinkwise.answers import Answers, Quantiles, Tails
from shrinkwise.arrays import Floats
from shrinkwise.distribution import NormalMixture
from shrinkwise.errors import tail_probability
from shrinkwise.loss import Loss
from shrinkwise.loss.table import LossSums, table_loss
from shrinkwise.methods.base import NOT_STORED, Prior, Rule
from shrinkwise.posterior import Jacobian, Posterior, join
from shrinkwise.rows.block import NO_INFORMATION, Block, Units
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.sample import Sample


@dataclass(frozen=True)
class Scored:
    estimate: Floats
    sd: Floats
    sums: LossSums

    @classmethod
    def join(cls, parts: "list[Scored]") -> "Scored":
        estimates, sds, sums = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(np.concatenate(estimates), np.concatenate(sds), reduce(operator.add, sums))


@dataclass(frozen=True)
class Model:
    """A `frozen` model was fitted to other rows, so its prior does not follow these."""

    rule: Rule
    units: Units
    median_log_se: float
    frozen: bool = False
    answers: Answers | None = field(default=None, metadata=NOT_STORED)

    def ready_for(self, sample: Sample) -> "Model":
        """With the tables that make a large sample fast."""
        rule = self.rule.ready_for(sample)
        answers = Answers(rule, self.units, sample.points) if rule.interpolates else None
        return replace(self, rule=rule, answers=answers)

    def prepare(self, level: float, above: float | None = None) -> None:
        """Build the tables for an output now, so that each worker need not."""
        tail = tail_probability(level)
        for question in (Quantiles((tail, 1 - tail)), Tails(0.0), Tails(above or 0.0)):
            if self.answers is not None:
                self.answers.prepare(question)

    @cached_property
    def prior(self) -> Prior | None:
        return self.rule.prior(self.units)

    def loss(self, sums: LossSums) -> Loss:
        return table_loss(sums, self.units.unit, 0.0 if self.frozen else self.rule.trust)

    def score(self, columns: Columns) -> Scored:
        """Each row's estimate and sd, and the block's share of the loss."""
        parts = []
        for block in self.standardise(columns).chunks(self.rule.rows_at_once):
            posterior = self._posterior(block)
            variance = posterior.variance + posterior.fit_variance
            parts.append(Scored(posterior.shift, variance, LossSums.of(block, posterior)))
        shift, variance, sums = vars(Scored.join(parts)).values()
        sd = self.units.unit * np.sqrt(np.maximum(variance, 0))
        estimate = self.estimate(columns, self.units.unit * shift)
        return Scored(estimate, self._overrule(sd, columns, columns.se), sums)

    def estimate(self, columns: Columns, shift: Floats) -> Floats:
        start = np.where(columns.usable, columns.x, self.units.origin)
        return self._overrule(start + shift, columns, columns.x)

    def posterior(self, columns: Columns) -> Posterior:
        """In the user's units."""
        blocks = self.standardise(columns).chunks(self.rule.rows_at_once)
        return join([self._posterior(block) for block in blocks]).scaled(self.units.unit)

    def factor(self, columns: Columns) -> Floats:
        """The errors that rows share through the fit, which a rule's shortcuts leave out."""
        rule = self.rule.in_full()
        blocks = self.standardise(columns).chunks(rule.rows_at_once)
        return self.units.unit * np.hstack([rule.posterior(block).factor for block in blocks])

    def law(self, columns: Columns) -> NormalMixture:
        standard = self.rule.distribution(self.standardise(columns))
        law = standard.transformed(self.units.origin, self.units.unit).fixed(
            columns.exact, columns.x
        )
        return law.fixed(columns.missing, np.nan * columns.x) if self.prior is None else law

    def _posterior(self, block: Block) -> Posterior:
        posterior = self.rule.posterior(block)
        if not self.frozen:
            return posterior
        return replace(posterior, own_jacobian=Jacobian.of_diagonal(posterior.jacobian.diagonal))

    def _overrule(self, values: Floats, columns: Columns, if_exact: Floats) -> Floats:
        """Exact rows are known; without a prior, nothing can be said of missing ones."""
        if columns.usable.all():
            return values
        values = np.where(columns.exact, if_exact, values)
        return np.where(columns.missing, np.nan, values) if self.prior is None else values

    def standardise(self, columns: Columns) -> Block:
        """Rows that are not usable become rows with no information and no weight in the loss."""
        usable = columns.usable
        weight = columns.loss_weights(usable)
        if usable.all():
            return replace(self.units.standardise(columns), weight=weight)
        typical_se = self.units.unit * np.exp(self.median_log_se)
        x, se = np.where(usable, columns.x, self.units.origin), columns.se
        block = self.units.standardise(replace(columns, x=x, se=np.where(usable, se, typical_se)))
        width = max(1.0, 0 if self.prior is None else self.prior.sd / self.units.unit)
        variance = np.where(usable, block.variance, (NO_INFORMATION * width) ** 2)
        return replace(block, variance=variance, weight=weight)
