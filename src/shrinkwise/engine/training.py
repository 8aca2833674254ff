"""From rows to a fitted model, wherever the rows live."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shrinkwise.core.errors import InputError
from shrinkwise.core.text import count_rows
from shrinkwise.core.threads import serial_blas
from shrinkwise.engine.model import Model
from shrinkwise.likelihoods.interface import WIDEST_RATIO, Likelihood
from shrinkwise.likelihoods.tallies import Tally
from shrinkwise.methods.base import Method, Rule, Sample, Unshrunk
from shrinkwise.methods.beta_gamma import half_an_event
from shrinkwise.rows.block import Block
from shrinkwise.rows.cells import Cells
from shrinkwise.rows.census import Census, usable_rows
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.source import Rows

FEWEST_ROWS = 3
EXACT_ROWS = 2000  # Up to here a fit reads the rows themselves.


@dataclass(frozen=True)
class Trained:
    """A model that is ready to pass over the rows that `census` counts."""

    model: Model
    census: Census
    log_likelihood: float
    notes: tuple[str, ...]


def train(
    rows: Rows, likelihood: Likelihood, method: Method | Model, center: float | None
) -> Trained:
    """Fit a method to the rows, or make ready for them a model that was fitted to others."""
    census = rows.total(Census.of)
    with serial_blas:
        if isinstance(method, Model):
            return _reused(replace(method, likelihood=likelihood, frozen=True), rows, census)
        return _fitted(rows, census, likelihood, method, center)


def _fitted(
    rows: Rows, census: Census, likelihood: Likelihood, method: Method, center: float | None
) -> Trained:
    if census.missing == census.rows:
        raise InputError(f"No row has both {likelihood.whole_row}. Check both.")
    center = method.center(census.usable, center) if census.usable else None
    likelihood = likelihood.prepare(census, center)
    if census.usable == 0:
        raw = _too_few(likelihood)
        assert isinstance(raw, Unshrunk)
        return Trained(Model(method.name, likelihood, raw, 0.0, None), census, np.nan, (raw.note,))
    points = _points(rows, census, likelihood)
    # Read the table once more if outliers put its mean far from its bulk.
    while center is None and (moved := likelihood.recentred(points)) != likelihood:
        likelihood, points = moved, _points(rows, census, moved)
    sample = Sample(points, likelihood, census.usable, centred=center is not None)
    rule = _too_few(likelihood) if sample.rows < FEWEST_ROWS else method.fit(sample)
    notes = rule.notes(sample)
    if census.given_size and not method.uses_size:
        notes.append(f"The method {method.name} makes no use of size. The method auto does.")
    elif 0 < census.sized < census.usable:
        blank = count_rows(census.usable - census.sized)
        notes.append(f"{blank} with a blank size: treated as being of a typical size.")
    model = Model(method.name, likelihood, rule, sample.median_log_se, rule.prior(sample.units))
    standard = getattr(rule, "log_likelihood", np.nan)
    log_likelihood = standard - census.usable * likelihood.log_jacobian()
    return Trained(model.ready_for(sample), census, log_likelihood, tuple(notes))


def _too_few(likelihood: Likelihood) -> Rule:
    if isinstance(likelihood, Tally):
        return half_an_event(likelihood, f"shrinking needs {FEWEST_ROWS} rows")
    return Unshrunk(f"shrinking needs {FEWEST_ROWS} rows with a standard error above 0")


def _reused(model: Model, rows: Rows, census: Census) -> Trained:
    if not census.usable:
        return Trained(model, census, np.nan, ())
    if model.units.size_unit and not census.sized:
        raise InputError("The prior was fitted with a size for each row. Pass size again.")
    unused = census.given_size and not model.units.size_unit
    notes = ("The prior was fitted without sizes, so it makes no use of these.",) if unused else ()
    sample = Sample(_points(rows, census, model.likelihood), model.likelihood, census.usable, True)
    standard = model.rule.log_likelihood_of(sample)
    log_likelihood = standard - census.usable * model.likelihood.log_jacobian()
    return Trained(model.ready_for(sample), census, log_likelihood, notes)


def _points(rows: Rows, census: Census, likelihood: Likelihood) -> Block:
    if census.usable > EXACT_ROWS:
        return likelihood.points(rows.total(partial(_cells, likelihood)))
    return rows.total(partial(_standard_rows, likelihood))


def _cells(likelihood: Likelihood, columns: Columns) -> Cells:
    return likelihood.compress(_standard_rows(likelihood, columns))


def _standard_rows(likelihood: Likelihood, columns: Columns) -> Block:
    """The usable rows in standard units."""
    with np.errstate(all="ignore"):
        block = likelihood.standardise(usable_rows(columns))
    near = np.abs(block.x).max(initial=0) < WIDEST_RATIO
    if not (near and np.abs(block.log_se).max(initial=0) < np.log(WIDEST_RATIO)):
        raise InputError(
            f"Some values are over {WIDEST_RATIO:g} times larger or smaller than the typical "
            f"standard error, {likelihood.units.unit:.3g}. Blank any that stand for a missing "
            "value, and write se = 0 for an exact row."
        )
    return block
