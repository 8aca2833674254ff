"""Which side of the reference each true value is on."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.threads import side_by_side
from shrinkwise.engine.interpolated import NullAndSides
from shrinkwise.engine.joint import FEW_ROWS, Joint
from shrinkwise.engine.model import Model
from shrinkwise.engine.training import train
from shrinkwise.methods.null_favoured import NullFavoured
from shrinkwise.rows.census import Census
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.source import BLOCK_ROWS, Rows


@dataclass(frozen=True)
class Sides:
    """`above` says whether the more likely side is above the reference."""

    lfsr: Floats
    lfdr: Floats
    above: np.ndarray


def with_signs(model: Model, rows: Rows, census: Census | None = None) -> Model:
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
    judge = train(rows, model.likelihood, method, center, sized=False, census=census).model
    return replace(model, signs=judge)


def signs_of(joint: Joint, judge: Model | None) -> Sides:
    """By the `judge`, or without one by the fit's own posterior."""
    columns, reference = joint.placed.columns, joint.model.reference
    if judge is None:
        below, above = joint.tails(reference, np.arange(len(columns)))
        return Sides(np.minimum(below, above), np.clip(below + above - 1, 0, 1), above > below)
    question, side = NullAndSides(reference), joint.estimate > reference
    tabulated = judge.tables is not None and (
        len(columns) >= FEW_ROWS or question in judge.tables.built
    )
    if judge.tables and tabulated:
        judge.tables.prepare(question)

    def of_block(rows: slice) -> Floats:
        part = columns.take(rows)
        null, below, above = (_looked_up if tabulated else _in_full)(judge, part, question)
        # The side is the estimate's, so that no discovery contradicts it.
        found = np.array([np.minimum(null + np.where(side[rows], below, above), 1), null])
        return np.where(part.exact, part.x == reference, found) if part.exact.any() else found

    lfsr, lfdr = side_by_side(of_block, len(columns), BLOCK_ROWS if tabulated else len(columns))
    return Sides(lfsr, lfdr, side)


def _in_full(judge: Model, columns: Columns, question: NullAndSides) -> Floats:
    kinds = judge.likelihood.distinct(columns)
    block = judge.standardise(columns if kinds is None else columns.take(kinds[0]))
    exactly = partial(question.apart, judge.rule, judge.likelihood)
    found = side_by_side(
        lambda rows: exactly(block.take(rows)), len(block), judge.rule.rows_at_once
    )
    return found if kinds is None else found[:, kinds[1]]


def _looked_up(judge: Model, columns: Columns, question: NullAndSides) -> Floats:
    assert judge.tables is not None
    found = judge.tables.look_up(question, judge.standardise(columns))
    if len(rest := np.flatnonzero(np.isnan(found[0]))):
        found[:, rest] = _in_full(judge, replace(columns, context=None).take(rest), question)
    return found
