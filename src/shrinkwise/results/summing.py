"""The total of some rows' true effects, from sums that merge across blocks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from shrinkwise.core.arrays import Additive, Floats, sums_by
from shrinkwise.core.errors import InputError, tail_probability
from shrinkwise.core.threads import in_threads
from shrinkwise.engine.joint import Joint, chunks
from shrinkwise.results.decisions import DRAWS, draw

FEW_ROWS = 100  # The posterior of a sum of so few can be far from normal, so it is drawn.
LIFT_UNITS = {"fraction": 1.0, "percent": 100.0}


@dataclass(frozen=True)
class Effect:
    """A sum of true effects times given coefficients. `raw` is the same sum of the raw values."""

    estimate: float
    sd: float
    lower: float
    upper: float
    raw: float


@dataclass(frozen=True)
class LinearSums(Additive):
    """Of Σ coefficient × θ. Its error is `apart`, and shared through the fit and the effects."""

    estimate: float
    raw: float
    apart: float
    through_fit: Any
    by_node: Any

    @classmethod
    def of(
        cls, joint: Joint, sd: Floats, raw: Floats, coefficients: Floats, nodes: int = 0
    ) -> "LinearSums":
        """For a block of a stream, `nodes` counts the effects that it shares with the others."""
        rows = np.flatnonzero(coefficients)

        def shared_in(part: np.ndarray) -> Floats:
            shared, weight = joint.shared(part), coefficients[part]
            own = weight**2 @ np.maximum(sd[part] ** 2 - shared.variance, 0)
            return np.append(own, shared.factor @ weight)

        found = np.sum(in_threads(shared_in, chunks(rows)), axis=0) if len(rows) else np.zeros(1)
        apart = found[0]
        by_node: Floats = np.zeros(nodes)
        if (local := joint.within_groups) is not None and nodes:
            loadings = local.loading[:, rows] * coefficients[rows]
            by_node = sums_by(local.node[:, rows].ravel(), loadings.ravel(), nodes)
        elif local is not None:
            apart += np.sum(local.local_root(coefficients[None]) ** 2)
        estimate, given = (float(coefficients[rows] @ v[rows]) for v in (joint.estimate, raw))
        return cls(estimate, given, apart, found[1:] if len(rows) else 0.0, by_node)

    def sd(self, effects: Any = None) -> float:
        variance = self.apart + np.sum(np.square(self.through_fit))
        if len(self.by_node):
            variance += np.sum(effects.root(self.by_node[:, None]) ** 2)
        return float(np.sqrt(variance))

    def effect(
        self, shown: Any, level: float, effects: Any = None, scale: float = 1.0, ends: Any = None
    ) -> Effect:
        """Times `scale`. Unless its `ends` are given, it is taken as normal."""
        tail, sd = tail_probability(level), self.sd(effects)
        low, high = self.estimate + ndtri([tail, 1 - tail]) * sd if ends is None else ends
        figures = self.estimate, min(low, self.estimate), max(high, self.estimate), self.raw
        with np.errstate(over="ignore"):
            estimate, *others = shown(scale * np.array(figures)).tolist()
        return Effect(estimate, scale * sd, *others)


def effect(joint: Joint, sd: Floats, raw: Floats, coefficients: Floats, level: float) -> Effect:
    tail, rows, ends = tail_probability(level), np.flatnonzero(coefficients), None
    if 0 < len(rows) <= FEW_ROWS:
        values = draw(joint, rows, 5 * DRAWS, np.random.default_rng(0))
        ends = np.quantile(values @ coefficients[rows], [tail, 1 - tail])
    return LinearSums.of(joint, sd, raw, coefficients).effect(joint.model.shown, level, ends=ends)


@dataclass(frozen=True)
class LogSums(Additive):
    """Of Σ log(1 + θ), which over many rows is nearly normal. A raw factor may be negative."""

    middle: float
    raw: complex
    line: LinearSums

    @classmethod
    def of(cls, joint: Joint, sd: Floats, counts: Floats, unit: str, nodes: int = 0) -> "LogSums":
        if unit not in LIFT_UNITS:
            raise InputError(f"`compound` must be 'fraction', 'percent' or 'no', not {unit!r}.")
        if joint.model.ratios or joint.model.likelihood.link_name:
            raise InputError(
                "Only relative lifts compound, not ratios or counts. Leave out `compound`."
            )
        whole, rows = LIFT_UNITS[unit], np.flatnonzero(counts)
        factors, times = 1 + joint.estimate[rows] / whole, counts[rows]
        if (factors <= 0).any():
            raise InputError(
                f"A lift of {whole * (factors.min() - 1):.3g} loses more than everything. "
                "If the lifts are percentages, give `compound='percent'`."
            )
        raw = times @ np.log(1 + 1e-300j + joint.placed.columns.x[rows] / whole)
        middle = times @ (np.log(factors) - (sd[rows] / (whole * factors)) ** 2 / 2)
        slopes = sums_by(rows, times / (whole * factors), len(counts))
        return cls(float(middle), complex(raw), LinearSums.of(joint, sd, 0 * slopes, slopes, nodes))

    def effect(self, unit: str, level: float, effects: Any = None, drawn: Any = None) -> Effect:
        """From the products that were `drawn`, if any."""
        tail, whole = tail_probability(level), LIFT_UNITS[unit]
        with np.errstate(over="ignore", invalid="ignore"):
            if drawn is None:
                mean = np.exp(self.middle + (sd := self.line.sd(effects)) ** 2 / 2)
                spread = mean * np.sqrt(np.expm1(sd**2))
                ends = np.exp(self.middle + ndtri([tail, 1 - tail]) * sd)
            else:
                mean, spread, ends = drawn.mean(), drawn.std(), np.quantile(drawn, [tail, 1 - tail])
            figures = whole * (np.array([mean, *ends, np.exp(self.raw).real]) - 1)
        return Effect(float(figures[0]), whole * float(spread), *figures[1:].tolist())


def compounded(joint: Joint, sd: Floats, counts: Floats, unit: str, level: float) -> Effect:
    """Π(1 + θ) − 1, with each row taken `counts` times."""
    sums, rows, drawn = LogSums.of(joint, sd, counts, unit), np.flatnonzero(counts), None
    if 0 < len(rows) <= FEW_ROWS:
        values = draw(joint, rows, 5 * DRAWS, np.random.default_rng(0))
        values += joint.estimate[rows] - values.mean(axis=0)
        with np.errstate(over="ignore"):
            drawn = np.prod(np.maximum(1 + values / LIFT_UNITS[unit], 0) ** counts[rows], axis=1)
    return sums.effect(unit, level, drawn=drawn)


def compounding(compound: Any, lifts: bool) -> str:
    """The unit of the lifts that compound, or "no". By default only known `lifts` do."""
    chosen = lifts if compound is None else compound
    return ("no", "fraction")[chosen] if isinstance(chosen, bool) else str(chosen)
