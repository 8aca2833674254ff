"""The main verb: fit a method to a table, and report the loss of the result."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from shrinkwise import methods
from shrinkwise.arrays import Floats, Mask
from shrinkwise.errors import InputError, cannot_stream, finite_number
from shrinkwise.fitted import Fitted
from shrinkwise.fitting import FEWEST_ROWS, summarise_fit, take_census
from shrinkwise.methods.base import Method
from shrinkwise.methods.variances import moderated
from shrinkwise.model import Model, Scored
from shrinkwise.posteriors import Plain, Posteriors
from shrinkwise.result import Fit
from shrinkwise.rows import noise
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.design import Covariates, Design
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.reading import read_columns
from shrinkwise.rows.sample import Census
from shrinkwise.rows.source import MemoryRows, serial_blas
from shrinkwise.saved import SavedPrior
from shrinkwise.streaming import LazyFit, is_lazy, shrink_lazily
from shrinkwise.structured import StructuredModel, fit_structured
from shrinkwise.summary import Summary, count_rows

if TYPE_CHECKING:
    from polars import LazyFrame


@overload
def shrink(x: Any, se: Any = None, *, data: "LazyFrame", **options: Any) -> LazyFit: ...
@overload
def shrink(x: Any, se: Any = None, **options: Any) -> Fit: ...
def shrink(  # type: ignore[misc]
    x: Any,
    se: Any = None,
    *,
    data: Any = None,
    method: Any = "auto",
    center: float | None = None,
    size: Any = None,
    covariates: Any = None,
    categories: Any = None,
    groups: Any = None,
    variance: Any = None,
    ci: Any = None,
    ci_level: float = 0.95,
    df: Any = None,
    cov: Any = None,
    weights: Any = None,
) -> Any:
    """Shrink estimates x ~ N(θ, se²) toward each other, and estimate Σ w (estimate − θ)².

    A column is an array, a list, a series, the name of a column of `data`, or one value for all.

    Args:
        x: The column of estimates.
        se: Their standard errors.
        data: A pandas, polars or Arrow frame. A lazy polars frame or a Dask frame is streamed,
            and gives a `LazyFit` in place of a `Fit`.
        method: A name from `methods.BY_NAME`, a method object, a marginal from `theory`, or a
            prior from `load`.
        center: The value to shrink toward. By default it is fitted.
        size: Each row's sample size, or any measure of precision fixed before the data were seen.
            The centre and the spread of the effects may then follow it.
        covariates: Columns that predict the centre: names, a frame, a mapping or an array.
            Text is a category.
        categories: More covariates, taken as categories whatever their type.
        groups: Labels. Each group gets its own centre, and the groups share strength.
        variance: se², in place of `se`.
        ci: The columns (lower, upper) of confidence intervals, in place of `se`.
        ci_level: The level of those intervals.
        df: The degrees of freedom of standard errors that were estimated.
        cov: The covariance matrix of correlated errors, in place of `se`.
        weights: Each row's weight w in the loss. They do not change the estimates.
    """
    if is_lazy(data):
        whole = {
            "covariates": covariates,
            "categories": categories,
            "groups": groups,
            "df": df,
            "cov": cov,
        }
        if given := [name for name, value in whole.items() if value is not None]:
            raise cannot_stream(given[0], "Collect the frame, and shrink that.")
        errors = {"se": se, "variance": variance, "ci": ci, "ci_level": ci_level}
        return shrink_lazily(
            data, method, center, {"x": x, "size": size, "weights": weights} | errors
        )
    inputs = Inputs(data)
    columns = read_columns(inputs, x, se, variance, ci, ci_level, df, cov, size, weights)
    if cov is not None:
        cov = noise.checked_covariance(inputs, cov, None if se is None else columns.se)
        columns = replace(columns, se=np.sqrt(cov.diagonal()))
    columns.check(inputs.names)
    table = Table(
        moderated(columns), Covariates.of(inputs, covariates, categories, groups), inputs, cov
    )
    return shrink_table(table, method, center)


@dataclass(frozen=True)
class Table:
    columns: Columns
    covariates: Covariates
    inputs: Inputs
    cov: Floats | None = None


def shrink_table(table: Table, method: Any, center: float | None) -> Fit:
    rows = MemoryRows(table.columns)
    if isinstance(method, SavedPrior):
        if center is not None or table.cov is not None:
            raise InputError("A saved prior takes neither center nor cov. Leave them out.")
        if not isinstance(method.model, Model):
            return _apply(table, take_census(rows), method)
    elif (table.covariates or table.cov is not None) and table.columns.usable.sum() >= FEWEST_ROWS:
        center = None if center is None else finite_number(center, "center")
        return _structured(table, take_census(rows), methods.resolve(method), center)
    fitted = Fitted.of(rows, method, center)
    scored, posteriors = fitted.score(table.columns), Plain(fitted.model, table.columns)
    return _fit(table, scored, fitted.summary(scored.sums), posteriors, fitted.model)


def _structured(table: Table, census: Census, method: Method, center: float | None) -> Fit:
    with serial_blas(table.cov is None):
        fitted = fit_structured(table.columns, census, table.covariates, table.cov, method, center)
    blank, notes = design_notes(fitted.design, table.covariates, census.rows)
    # With correlated errors the residuals are far from independent, so only SURE is trusted.
    model = replace(
        fitted.posteriors.inner, units=fitted.posteriors.units, frozen=table.cov is not None
    )
    summary = summarise_fit(method.name, model, census, fitted.scored.sums, fitted.notes + notes)
    summary = replace(summary, prior=fitted.prior, log_likelihood=fitted.log_likelihood)
    return _fit(table, fitted.scored, summary, fitted.posteriors, fitted.stored, blank)


def _apply(table: Table, census: Census, saved: SavedPrior) -> Fit:
    if isinstance(saved.model, dict):
        raise InputError(f"This holds a prior for each of {list(saved.model)}. Pass .model[level].")
    if not isinstance(saved.model, StructuredModel):
        raise InputError("This prior was fitted to counts. Give it successes and trials.")
    posteriors = saved.model.apply(table.columns, table.covariates)
    scored = posteriors.score(None, None)
    blank, notes = design_notes(saved.model.centers.design, table.covariates, census.rows)
    model = replace(posteriors.inner, units=posteriors.units)
    summary = replace(
        summarise_fit(saved.name, model, census, scored.sums, notes), prior=saved.prior
    )
    return _fit(table, scored, summary, posteriors, saved.model, blank)


def _fit(
    table: Table, scored: Scored, summary: Summary, posteriors: Posteriors, model: Any,
    blank: Mask | None = None,
) -> Fit:  # fmt: skip
    parts = summary, posteriors, model, table.columns, table.covariates, table.inputs
    return Fit(scored.estimate, scored.sd, *parts, blank, table.cov)


def design_notes(design: Design, covariates: Covariates, rows: int) -> tuple[Mask, list[str]]:
    """The rows with a blank covariate or group, and what was done about those and the design."""
    blank, notes = design.blank(covariates, rows), []
    if design.dropped:
        names = ", ".join(map(repr, design.dropped[:5]))
        notes.append(f"Left out, as constant or a combination of other covariates: {names}.")
    if blank.any():
        count = count_rows(int(blank.sum()))
        notes.append(f"{count} with a blank or unseen covariate: marked, and given its average.")
    if covariates.groups is not None and (alone := covariates.groups.codes < 0).any():
        count = count_rows(int(alone.sum()))
        notes.append(f"{count} with a blank group: marked, and each treated as a group of one.")
        blank = blank | alone
    return blank, notes
