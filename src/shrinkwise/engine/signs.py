"""Which side of the reference each true value is on."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.laws import Law
from shrinkwise.core.threads import in_threads
from shrinkwise.engine.joint import Joint, chunks
from shrinkwise.engine.model import Model
from shrinkwise.engine.training import train
from shrinkwise.likelihoods.interface import CERTAIN
from shrinkwise.methods.mixture.blend import Blend
from shrinkwise.methods.null_favoured import NullFavoured
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.source import Rows


@dataclass(frozen=True)
class Sides:
    """`above` says whether the more likely side is above the reference."""

    lfsr: Floats
    lfdr: Floats
    above: np.ndarray


def with_signs(model: Model, rows: Rows) -> Model:
    """With the prior that judges its signs, if it has one apart and that is not yet fitted."""
    low, high = model.likelihood.bounds
    if (
        model.frozen
        or model.signs
        or not (model.rule.favours_null and low < model.reference < high)
    ):
        return model
    center = None if model.likelihood.link_name else model.reference
    method = NullFavoured(model.reference)
    judge = train(rows, model.likelihood, method, center, sized=False).model
    return replace(model, signs=judge)


def signs_of(joint: Joint, judge: Model | None) -> Sides:
    """By the `judge`, or without one by the fit's own posterior."""
    columns, reference = joint.placed.columns, joint.model.reference
    if judge is None:
        below, above = joint.tails(reference, np.arange(len(columns)))
        return Sides(np.minimum(below, above), np.clip(below + above - 1, 0, 1), above > below)
    kinds = judge.likelihood.distinct(columns)
    parts = chunks(np.arange(len(columns)) if kinds is None else kinds[0], judge.rule.rows_at_once)
    found = np.hstack(in_threads(partial(_null_and_sides, judge, columns, reference), parts))
    null, below, above = found if kinds is None else found[:, kinds[1]]
    # The side is the estimate's, so that no discovery contradicts it.
    side = joint.estimate > reference
    lfsr = np.minimum(null + np.where(side, below, above), 1)
    at_reference = 1.0 * (columns.x == reference)
    lfsr, null = np.where(columns.exact, at_reference, [lfsr, null])
    return Sides(lfsr, null, side)


def _null_and_sides(judge: Model, columns: Columns, reference: float, rows: np.ndarray) -> Floats:
    rule, block = judge.rule, judge.standardise(columns.take(rows))
    assert isinstance(rule, Blend)
    at = (reference - judge.units.origin) / judge.units.unit
    result = np.zeros((3, len(block)))
    for share, prior in zip(rule.shares, rule.priors, strict=True):
        law: Law = prior.update(block).law(0.0, CERTAIN, point_mass=True)
        nulls = len(law.weights) // len(prior.mass)
        others = law.components(slice(nulls, None))
        null, below = law.weights[:nulls].sum(axis=0), others.at_most(at)
        above = others.weights.sum(axis=0) - below
        # The difference has no digits left where it is tiny.
        if len(tiny := np.flatnonzero(above < 1e-6)):
            above[tiny] = others.take(tiny).at_least(at)
        result += share * np.array([null, below, above])
    return result
