"""Quantiles and probabilities of a large table's rows, by interpolation."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
from scipy.special import ndtr, ndtri

from shrinkwise.core.arrays import Floats
from shrinkwise.core.threads import serial_blas
from shrinkwise.likelihoods.charted import Charted, Frame
from shrinkwise.likelihoods.interface import CERTAIN, Likelihood
from shrinkwise.methods.base import Rule, Sample
from shrinkwise.methods.mixture.blend import Blend
from shrinkwise.methods.mixture.tabulated import Guide
from shrinkwise.rows.block import Block
from shrinkwise.rows.cells import Z_BEND, z_at, z_axis

TOLERANCE = 3.5e-3  # Of the se for a quantile, and on the probit scale for a probability.
PROBIT_UNITS = 1.6 * Z_BEND


@dataclass(frozen=True)
class Quantiles:
    """With `ends`, the two of an interval, which for counts may reach a bound."""

    levels: tuple[float, ...]
    ends: bool = False

    @staticmethod
    def _scale(tables: "QuestionTables", block: Block) -> tuple[Floats, Floats]:
        """Errors are held to a share of the se or, for a noisy row, of twice its rough sd."""
        (mean, sd), likelihood = tables.guide.at(block), tables.likelihood
        return mean, np.minimum(2 * sd, likelihood.noise_sd(block, mean))

    def smooth(self, tables: "QuestionTables", block: Block) -> Floats:
        law, (mean, sd) = tables.rule.distribution(block), self._scale(tables, block)
        if block.widening is not None:
            law = law.transformed(0.0, 1.0, block.widening * block.variance)
        found = law.interval(self.levels[0]) if self.ends else law.quantiles(self.levels)
        return (found - mean) / sd

    def restore(self, values: Floats, tables: "QuestionTables", block: Block) -> Floats:
        (mean, sd), likelihood = self._scale(tables, block), tables.likelihood
        values *= likelihood.units.unit * sd
        values += likelihood.units.restore(mean)
        if not likelihood.link_name:
            return values
        (low, high), near = likelihood.bounds, TOLERANCE * likelihood.units.unit * sd
        return np.where(values < low + near, low, np.where(values > high - near, high, values))


def _probit(p: Floats, rest: Floats) -> Floats:
    """Its error counts for less far out, where it would otherwise need a very fine grid."""
    probit = np.sign(rest - p) * ndtri(np.maximum(np.minimum(p, rest), 1e-300))
    return PROBIT_UNITS * z_axis(probit)


@dataclass(frozen=True)
class Tails:
    """P(θ ≤ value) and P(θ ≥ value)."""

    value: float

    def smooth(self, tables: "QuestionTables", block: Block) -> Floats:
        law, units = tables.rule.distribution(block), tables.likelihood.units
        value = (self.value - units.origin) / units.unit
        return _probit(law.at_most(value), law.at_least(value))[None]

    def restore(self, values: Floats, tables: "QuestionTables", block: Block) -> Floats:
        return ndtr(z_at(values / PROBIT_UNITS) * [[1], [-1]])


@dataclass(frozen=True)
class NullAndSides:
    """The chances that θ is at, below and above the value, which is each prior's first atom."""

    value: float

    def apart(self, rule: Rule, likelihood: Likelihood, block: Block) -> Floats:
        assert isinstance(rule, Blend)
        at, result = (self.value - likelihood.units.origin) / likelihood.units.unit, 0.0
        for share, prior in zip(rule.shares, rule.priors, strict=True):
            law = prior.update(block).law(0.0, CERTAIN, point_mass=True)
            nulls = len(law.weights) // len(prior.mass)
            others = law.components(slice(nulls, None))
            null, below = law.weights[:nulls].sum(axis=0), others.at_most(at)
            above = others.weights.sum(axis=0) - below
            # The difference has no digits left where it is tiny.
            if len(tiny := np.flatnonzero(above < 1e-6)):
                above[tiny] = others.take(tiny).at_least(at)
            result += share * np.array([null, below, above])
        return np.asarray(result)

    def smooth(self, tables: "QuestionTables", block: Block) -> Floats:
        null, below, above = self.apart(tables.rule, tables.likelihood, block)
        return _probit(
            np.array([below, above, null]), np.array([null + above, null + below, below + above])
        )

    def restore(self, values: Floats, tables: "QuestionTables", block: Block) -> Floats:
        """Left as probits: Φ is costly, and a row needs only two of the three."""
        return z_at(values / PROBIT_UNITS)


Question = Quantiles | Tails | NullAndSides


@dataclass(frozen=True)
class QuestionTables:
    """Tables for one rule, each built when its question is first asked."""

    rule: Rule
    sample: Sample
    built: dict[Question, Charted] = field(default_factory=dict)

    @property
    def likelihood(self) -> Likelihood:
        return self.sample.likelihood

    @cached_property
    def guide(self) -> Guide:
        assert isinstance(self.rule, Blend)
        return self.rule.guide(self.sample)

    def prepare(self, question: Question) -> None:
        if question not in self.built and (pilot := self.sample.pilot) is not None:
            frame = (
                Frame(self.likelihood, False) if isinstance(question, NullAndSides) else self.guide
            )
            with serial_blas:
                smooth = partial(question.smooth, self)
                self.built[question] = Charted.of(smooth, frame, pilot, TOLERANCE)

    def look_up(self, question: Question, block: Block) -> Floats:
        """NaN for the rows that the table cannot serve."""
        return question.restore(self.built[question].interpolate(block), self, block)
