"""The main verb: fit a method to a table, and report the loss of the result."""

import operator
from functools import reduce
from typing import Any

import numpy as np

from shrinkwise import methods
from shrinkwise.errors import InputError, finite_number
from shrinkwise.loss.table import table_loss
from shrinkwise.methods.base import Method, Unshrunk
from shrinkwise.model import Model
from shrinkwise.result import Fit
from shrinkwise.rows.block import Units
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.sample import Census, summarise
from shrinkwise.rows.source import MemoryRows, Rows, serial_blas
from shrinkwise.summary import Summary, count_rows

FEWEST_ROWS = 3


def shrink(
    x: Any,
    se: Any = None,
    *,
    data: Any = None,
    method: Any = "auto",
    center: float | None = None,
    size: Any = None,
) -> Fit:
    """Shrink estimates x ~ N(θ, se²) toward each other, and estimate Σ (estimate − θ)².

    Args:
        x: The estimates: an array, list or series, or the name of a column of `data`.
        se: Their standard errors, likewise, or one number for all rows.
        data: A pandas, polars or Arrow frame.
        method: A name from `shrinkwise.methods.BY_NAME`, or a method object.
        center: The value to shrink toward. By default it is fitted.
        size: Each row's sample size, or any measure of precision fixed before the data were seen.
            The centre and the spread of the effects may then depend on it.
    """
    chosen = methods.resolve(method)
    center = None if center is None else finite_number(center, "center")
    if se is None:
        raise InputError(
            "Shrinking needs standard errors. Pass se as one value a row, as the name of a "
            "column of data=, or as one number for all rows (1 for z-scores)."
        )
    inputs = Inputs(data)
    x = inputs.numbers("x", x)
    se = inputs.numbers("se", se)
    size = None if size is None else inputs.numbers("size", size)
    columns = Columns(x, se, size, position=np.arange(len(x)))
    columns.check(inputs.names)
    rows = MemoryRows(columns)
    with serial_blas():
        census = rows.total(Census.of)
        model, notes = fit_model(rows, census, chosen, center)
        blocks = list(rows.map(model.score))
    sums = reduce(operator.add, (block.sums for block in blocks))
    loss = table_loss(sums, model.units.unit, model.rule.trust)
    summary = Summary(
        method=chosen.name,
        rows=census.rows,
        total_weight=float(sums.weight),
        loss=loss,
        prior=model.prior,
        log_likelihood=model.rule.log_likelihood - census.usable * float(np.log(model.units.unit)),
        notes=(*notes, *loss.notes, *census_notes(census, model)),
    )
    estimate = np.concatenate([block.estimate for block in blocks])
    sd = np.concatenate([block.sd for block in blocks])
    return Fit(estimate, sd, summary, model, columns, inputs)


def fit_model(
    rows: Rows, census: Census, method: Method, center: float | None
) -> tuple[Model, list[str]]:
    """The fitted model, and the method's notes on it."""
    if census.missing == census.rows:
        raise InputError("No row has both an estimate and a finite standard error. Check both.")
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
    return Model(rule, sample.units, sample.median_log_se), notes


def census_notes(census: Census, model: Model) -> list[str]:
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
        given = "left blank" if model.prior is None else "given the prior's mean and spread"
        notes.append(
            f"{count_rows(census.missing)} with a blank estimate or no finite se: {given}, "
            "marked as missing, and left out of the fit and the loss."
        )
    return notes
