"""A table in memory, from its rows to its scores: likelihood, context, method, pass."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from shrinkwise.context.correlated import Correlated
from shrinkwise.context.regression import Context
from shrinkwise.context.structure import Coded
from shrinkwise.core.errors import InputError
from shrinkwise.core.threads import serial_blas
from shrinkwise.engine import notes
from shrinkwise.engine.in_context import fit_context, fit_residuals, with_context
from shrinkwise.engine.indirect import with_indirect
from shrinkwise.engine.large import Passes
from shrinkwise.engine.model import Model
from shrinkwise.engine.noise_model import NoiseModel
from shrinkwise.engine.placing import Placed
from shrinkwise.engine.request import Dataset, Outcome, Request
from shrinkwise.engine.scoring import score
from shrinkwise.engine.training import FEWEST_ROWS, Trained, train
from shrinkwise.methods.base import Method
from shrinkwise.rows.census import Census
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.sampling import WHOLE_ROWS, Roll, sample_of
from shrinkwise.rows.source import BLOCK_ROWS, MemoryRows


def run(dataset: Dataset, request: Request) -> Outcome:
    columns = dataset.columns
    sample = (
        sample_of(MemoryRows(columns), Roll.of(columns))
        if _is_sampled(dataset, request)
        else columns
    )
    with serial_blas:
        noise = NoiseModel.of(dataset.likelihood, sample, request)
    measured = replace(dataset, likelihood=noise.likelihood, columns=noise(columns))
    outcome = shrunk(measured, request.method, request.center)
    error = float(np.hypot(outcome.trained.noise_error, dataset.inputs.noise_error))
    trained = replace(outcome.trained, refutation=dataset.refutation, noise_error=error)
    trained = request.with_reference(trained)
    if (adjustment := dataset.adjustment) and not trained.model.frozen:
        prior = trained.model.prior
        prior = prior and replace(prior, coefficients=prior.coefficients | adjustment.coefficients)
        trained = replace(trained, model=replace(trained.model, prior=prior, adjustment=adjustment))
    return replace(outcome, trained=noise.noted(trained))


def _is_sampled(dataset: Dataset, request: Request) -> bool:
    return len(dataset.columns) > WHOLE_ROWS and NoiseModel.is_fitted(dataset.columns, request)


def shrunk(dataset: Dataset, method: Method | Model, center: float | None) -> Outcome:
    columns = dataset.columns
    if isinstance(method, Model):
        return applied(dataset, method)
    given = dataset.covariates
    streams = given and given.areas is None and given.learner is None and dataset.cov is None
    large = streams and method.finds_structure and len(columns) > WHOLE_ROWS
    if large and (outcome := _in_passes(dataset, method, center)):
        return outcome
    has_context = dataset.covariates or dataset.cov is not None or dataset.spreads is not None
    if has_context and columns.usable.sum() >= FEWEST_ROWS:
        # Only a dense covariance and many crossed levels give matrices large enough for threads.
        levels = sorted(len(labels.levels) for labels in dataset.covariates.groupings.values())
        with serial_blas if dataset.cov is None and sum(levels[:-1]) < 500 else nullcontext():
            if outcome := _in_context(dataset, method, center):
                return outcome
    return _alone(dataset, method, center)


def _alone(dataset: Dataset, method: Method | Model, center: float | None) -> Outcome:
    columns = dataset.columns
    trained = train(MemoryRows(columns), dataset.likelihood, method, center)
    if dataset.covariates:
        unused = "The covariates and groups are not used, since the rows are too few."
        trained = replace(trained, notes=(*trained.notes, unused))
    placed = Placed.plain(columns, dataset.cov)
    return Outcome(trained, placed, score(trained.model, placed))


def require_context(model: Model, given: bool) -> None:
    if given and model.centers is None and model.rule.shrinks:
        raise InputError(
            "The prior was fitted without covariates or groups. Leave them out, or fit it anew."
        )


def applied(dataset: Dataset, model: Model) -> Outcome:
    """A model that was fitted to other rows, or to these."""
    columns, covariates, centers = dataset.columns, dataset.covariates, model.centers
    if dataset.cov is not None:
        raise InputError(
            "A saved prior takes no `cov`, and no shared controls. Pass `se`, or "
            "`control_id=False`; or fit these rows anew."
        )
    require_context(model, bool(covariates))
    if centers is None:
        return _alone(dataset, model, None)
    given, covariates = covariates, centers.completed(covariates, columns)
    prediction = centers.predict(dataset.likelihood, columns, covariates)
    placed = Placed.by(prediction, dataset.likelihood, columns, centers.units)
    trained = train(MemoryRows(placed.seen), dataset.likelihood, model, None)
    blank, gaps = notes.gaps_in(Coded(centers.structure, covariates, len(columns)), given)
    said = [*notes.design_notes(centers.structure), *gaps.notes]
    trained = replace(trained, census=Census.of(columns), notes=(*trained.notes, *said))
    return Outcome(trained, placed, score(trained.model, placed), blank)


def _in_context(dataset: Dataset, method: Method, center: float | None) -> Outcome | None:
    """None if the method leaves so few rows raw."""
    columns, census = dataset.columns, MemoryRows(dataset.columns).total(Census.of)
    context = fit_context(dataset, method, center, census)
    spread_error = float(context.spread_errors[0])

    def fitted(context: Context) -> tuple[Trained, Placed]:
        placed = Placed.by(context.prediction, context.likelihood, columns, context.units)
        seen = MemoryRows(placed.seen)
        return fit_residuals(context, seen, method, center, census, spread_error), placed

    trained, placed = fitted(context)
    if not trained.model.rule.shrinks:
        return None
    placed = with_indirect(context, trained, placed, fitted)
    if isinstance(context.working, Correlated):
        covariance = context.units.unit**2 * context.working.covariance
        placed = replace(placed, cov=dataset.cov, covariance=covariance)
    blank, gaps = notes.gaps_in(context.coded, dataset.covariates)
    far = np.flatnonzero(context.outliers).tolist()
    said = gaps.notes + notes.outlier_notes(far, len(far))
    trained = with_context(trained, context, placed, method, census, said)
    return Outcome(trained, placed, score(trained.model, placed), blank)


@serial_blas
def _in_passes(dataset: Dataset, method: Method, center: float | None) -> Outcome | None:
    """As for a stream, but each row is placed once and kept."""
    rows = MemoryRows(replace(dataset.columns, context=dataset.covariates))
    found = Passes.of(rows, Roll.of(rows.columns), dataset.likelihood, method, center)
    if found is None:
        return None
    assert isinstance(found.rows, MemoryRows)
    locator = found.locator

    def placed_with_keys(columns: Columns) -> tuple[Placed, Any]:
        prediction = locator.predict(columns)
        return Placed.by(
            prediction, locator.likelihood, columns, locator.centers.units
        ), prediction.keys

    parts, keys = zip(*found.rows.map(placed_with_keys, min(locator.step, BLOCK_ROWS)), strict=True)
    placed = Placed.join(parts, found.factored)
    trained = found.trained(MemoryRows(placed.seen), np.concatenate(keys))
    blank = notes.gaps_in(
        locator.coded(found.rows.columns, locator.centers.structure), dataset.covariates
    )[0]
    return Outcome(trained, placed, score(trained.model, placed), blank)
