"""Which side of the reference each true value is on."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtr

from shrinkwise.core.arrays import Floats, Mask
from shrinkwise.core.threads import in_runs, serial_blas
from shrinkwise.engine.interpolated import NullAndSides
from shrinkwise.engine.joint import FEW_ROWS, Joint
from shrinkwise.engine.model import Model
from shrinkwise.engine.training import train
from shrinkwise.methods.base import Sample
from shrinkwise.methods.null_favoured import NullFavoured
from shrinkwise.rows.block import Block
from shrinkwise.rows.census import Census
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.source import BLOCK_ROWS, Rows

NEAR_ORIGIN = 10.0  # In the se of the most precise rows.


@dataclass(frozen=True)
class Sides:
    """`above` says whether the more likely side is above the reference."""

    lfsr: Floats
    lfdr: Floats
    above: np.ndarray


def with_signs(
    model: Model, rows: Rows, census: Census | None = None, fitted_to: object = None
) -> Model:
    """With the prior that judges its signs, if it has one apart and that is not yet fitted.

    The sample that the model was `fitted_to` may spare it a reading of the rows.
    """
    low, high = model.likelihood.bounds
    if (
        model.frozen
        or model.signs
        or not (model.rule.favours_null and low < model.reference < high)
    ):
        return model
    center = None if model.likelihood.link_name else model.reference
    method = NullFavoured(model.reference)
    if isinstance(fitted_to, Sample) and (sample := _about(fitted_to, center)):
        with serial_blas:
            rule = method.fit(sample)
        judge = Model(method.name, sample.likelihood, rule, sample.median_log_se, None)
        return replace(model, signs=judge.ready_for(sample))
    judge = train(rows, model.likelihood, method, center, sized=False, census=census).model
    return replace(model, signs=judge)


def _about(sample: Sample, center: float | None) -> Sample | None:
    """The same points with no sizes, and with their origin at `center`, if they can serve."""
    units = replace(sample.units, size_unit=0.0)
    shift = 0.0 if center is None else (units.origin - center) / units.unit
    # Cells widen away from their origin, so from afar they are too coarse for precise rows. Those
    # of estimates are coarser, too, where they are divided by size.
    finest = np.exp(sample.points.log_se.min()) if sample.summarised else 1e3
    by_size = sample.summarised and sample.points.log_size is not None and center is not None
    if by_size or abs(shift) > NEAR_ORIGIN * finest:
        return None
    units = units if center is None else replace(units, origin=center)

    def moved(block: Block) -> Block:
        return replace(block, x=block.x + shift, log_size=None)

    likelihood, pilot = (
        replace(sample.likelihood, units=units),
        sample.pilot and moved(sample.pilot),
    )
    return replace(
        sample,
        points=moved(sample.points),
        likelihood=likelihood,
        centred=center is not None,
        pilot=pilot,
    )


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
        # The side is the estimate's, so that no discovery contradicts it.
        found = (_looked_up if tabulated else _in_full)(judge, part, question, side[rows])
        found[0] = np.minimum(found[0] + found[1], 1)
        return np.where(part.exact, part.x == reference, found) if part.exact.any() else found

    with serial_blas:
        lfsr, lfdr = in_runs(of_block, len(columns), BLOCK_ROWS if tabulated else len(columns))
    return Sides(lfsr, lfdr, side)


def _in_full(judge: Model, columns: Columns, question: NullAndSides, side: Mask) -> Floats:
    """The chances of the other side, and of the reference itself."""
    kinds = judge.likelihood.distinct(columns)
    block = judge.standardise(columns if kinds is None else columns.take(kinds[0]))
    exactly = partial(question.apart, judge.rule, judge.likelihood)
    found = in_runs(lambda rows: exactly(block.take(rows)), len(block), judge.rule.rows_at_once)
    null, below, above = found if kinds is None else found[:, kinds[1]]
    return np.array([np.where(side, below, above), null])


def _looked_up(judge: Model, columns: Columns, question: NullAndSides, side: Mask) -> Floats:
    assert judge.tables is not None
    below, above, null = judge.tables.look_up(question, judge.standardise(columns))
    found = ndtr([np.where(side, below, above), null])
    if len(rest := np.flatnonzero(np.isnan(null))):
        others = replace(columns, context=None).take(rest)
        found[:, rest] = _in_full(judge, others, question, side[rest])
    return found
