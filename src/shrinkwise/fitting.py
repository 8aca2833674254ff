"""From rows to a fitted model, wherever the rows live."""

from dataclasses import replace

import numpy as np

from shrinkwise.errors import InputError
from shrinkwise.loss.table import LossSums
from shrinkwise.methods.base import Method, Unshrunk
from shrinkwise.model import Model
from shrinkwise.rows.block import Units
from shrinkwise.rows.sample import Census, summarise, summarise_in
from shrinkwise.rows.source import Rows
from shrinkwise.summary import Summary, count_rows

FEWEST_ROWS = 3


def take_census(rows: Rows) -> Census:
    census = rows.total(Census.of)
    if census.missing == census.rows:
        raise InputError("No row has both an estimate and a finite standard error. Check both.")
    return census


def fit_model(
    rows: Rows, census: Census, method: Method, center: float | None
) -> tuple[Model, list[str]]:
    """The fitted model, and the method's notes on it."""
    too_few = Unshrunk(f"shrinking needs {FEWEST_ROWS} rows with a standard error above 0")
    if census.usable == 0:
        return Model(too_few, Units(0.0, 1.0), 0.0), [too_few.note]
    sample = summarise(rows, census, method.center(census.usable, center))
    rule = too_few if sample.rows < FEWEST_ROWS else method.fit(sample)
    notes = rule.notes(sample)
    if census.sized and not method.uses_size:
        notes.append(f"The method {method.name} makes no use of size. The method auto does.")
    elif 0 < census.sized < census.usable:
        blank = count_rows(census.usable - census.sized)
        notes.append(f"{blank} with a blank size: treated as being of a typical size.")
    return Model(rule, sample.units, sample.median_log_se).ready_for(sample), notes


def reuse_model(model: Model, rows: Rows, census: Census) -> Model:
    """A stored model, made ready for new rows."""
    if model.units.size_unit and census.usable and not census.sized:
        raise InputError("The prior was fitted with a size for each row. Pass size again.")
    if census.usable:
        model = model.ready_for(summarise_in(model.units, rows, census))
    return replace(model, frozen=True)


def summarise_fit(
    method: str, model: Model, census: Census, sums: LossSums, notes: list[str]
) -> Summary:
    loss = model.loss(sums)
    log_likelihood = model.rule.log_likelihood - census.usable * float(np.log(model.units.unit))
    return Summary(
        method=method,
        rows=census.rows,
        total_weight=sums.weight,
        loss=loss,
        prior=model.prior,
        log_likelihood=np.nan if model.frozen else log_likelihood,
        notes=(*notes, *loss.notes, *census_notes(census, model.prior is not None)),
    )


def census_notes(census: Census, has_prior: bool) -> list[str]:
    notes = []
    if census.exact:
        notes.append(
            f"{count_rows(census.exact)} with se = 0: kept as exact, with no error, "
            "and left out of the fit."
        )
    if census.exact_zeros:
        notes.append(
            f"{count_rows(census.exact_zeros)} with estimate 0 and se 0: such rows look like "
            "missing values. If they are, blank them."
        )
    if census.missing:
        given = "given the prior's mean and spread" if has_prior else "left blank"
        notes.append(
            f"{count_rows(census.missing)} with a blank estimate or no finite se: {given}, "
            "marked as missing, and left out of the fit and the loss."
        )
    return notes
