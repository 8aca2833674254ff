"""What the verbs that shrink have in common: choosing the method, and where the rows live."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from shrinkwise import methods
from shrinkwise.core.errors import InputError, on_scale
from shrinkwise.engine.model import Model
from shrinkwise.engine.out_of_core import Streamed, run_streamed
from shrinkwise.engine.pipeline import run
from shrinkwise.engine.request import Dataset, Request
from shrinkwise.likelihoods.gaussian import Gaussian
from shrinkwise.likelihoods.interface import Likelihood
from shrinkwise.results.fit import Fit
from shrinkwise.results.lazy import LazyFit
from shrinkwise.rows.arm_survey import ArmSurvey
from shrinkwise.rows.arms import independent, survey_arms
from shrinkwise.rows.covariates import Covariates
from shrinkwise.rows.frames import in_one_order, is_lazy, refuse_to_stream, stream_of
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.known_totals import BENCHMARK, KnownTotals
from shrinkwise.rows.source import Rows
from shrinkwise.storage.saved import SavedPrior

CONTEXT = "covariates", "categories", "groups", "time", "neighbors", "id", "learner"
CHOICES = "center", "reference", "null"


def shrink_rows(
    likelihood: Likelihood, data: Any, method: Any, said: Sequence[str] = (), **arguments: Any
) -> Any:
    """A `Fit`, or a `LazyFit` of a lazy frame. `arguments` give columns, context and `CHOICES`.

    `said` is what was taken for what, in words.
    """
    arguments = {name: value for name, value in arguments.items() if value is not None}
    if is_lazy(data):
        refuse_to_stream(arguments)
    choices = {name: arguments.pop(name, None) for name in CHOICES}
    if not is_lazy(data):
        return fit_dataset(read_dataset(likelihood, data, said, **arguments), method, **choices)
    data, ratios = in_one_order(data), arguments.get("scale") == "log"
    rows, arms = stream_of(data, likelihood.read, arguments), None
    if "treated" in arguments or "control" in arguments:
        arms = independent(rows.total_of_frames(partial(survey_arms, arguments)))
        rows = stream_of(data, likelihood.read, arguments | {"survey": arms})
    found = fit_streamed(rows, likelihood, method, arms, ratios=ratios, **choices)
    return LazyFit.of(found, data, rows, said, arms)


def read_dataset(
    likelihood: Likelihood, data: Any, said: Sequence[str] = (), **arguments: Any
) -> Dataset:
    inputs, context = Inputs(data), [arguments.pop(name, None) for name in CONTEXT]
    benchmark = {name: arguments.pop(name, None) for name in BENCHMARK}
    inputs.said += said
    columns, cov = likelihood.read(inputs, **arguments)
    covariates, ratios = Covariates.of(inputs, *context), arguments.get("scale") == "log"
    totals = KnownTotals.of(inputs, columns, likelihood.total_weights(columns), **benchmark)
    return Dataset(likelihood, columns, covariates, inputs, cov, ratios=ratios, totals=totals)


def fit_dataset(dataset: Dataset, method: Any, **choices: Any) -> Fit:
    request = _request(method, dataset.likelihood, dataset.ratios, **choices)
    if request.empirical_null and dataset.cov is not None:
        raise InputError("An empirical null needs independent errors. Leave out `null` or `cov`.")
    return Fit.of(dataset, run(dataset, request))


def fit_streamed(
    rows: Rows, likelihood: Likelihood, method: Any, arms: ArmSurvey | None, **choices: Any
) -> Streamed:
    request = _request(method, likelihood, **choices)
    if arms and not arms.small:  # The errors then come with no df.
        likelihood = Gaussian()
    return run_streamed(rows, likelihood, request).doubting(arms.noise_error if arms else 0.0)


def saved_model(method: Any) -> Model | None:
    return method.one_model() if isinstance(method, SavedPrior) else None


def saved_likelihood(method: Any) -> Likelihood | None:
    return model.likelihood if (model := saved_model(method)) else None


def _request(
    method: Any,
    likelihood: Likelihood,
    ratios: bool = False,
    center: float | None = None,
    reference: float | None = None,
    null: str | None = None,
) -> Request:
    reference = None if reference is None else on_scale(reference, "reference", ratios)
    low, high = likelihood.bounds
    if reference is not None and not low <= reference <= high:
        raise InputError(f"`reference` must lie between {low:g} and {high:g}, not {reference:g}.")
    if null not in (None, "empirical"):
        raise InputError(f"`null` must be 'empirical', or left out, not {null!r}.")
    if null and likelihood.link_name:
        raise InputError("An empirical null is for estimates, not for counts. Leave out `null`.")
    if not isinstance(method, SavedPrior):
        center = None if center is None else on_scale(center, "center", ratios)
        return Request(methods.resolve(method, likelihood), center, reference, bool(null), ratios)
    model = method.one_model()
    if center is not None or null:
        raise InputError(
            "A saved prior has its centre and its null. Leave out `center` and `null`."
        )
    require_as_saved(model, ratios, reference if model.signs else None)
    if model.likelihood.name != likelihood.name:
        raise InputError(
            f"This prior was fitted to {model.likelihood.given}, not to {likelihood.given}. "
            "Give it the same kind of rows."
        )
    return Request(model, reference=reference, ratios=ratios)


def require_as_saved(model: Model, ratios: bool, reference: float | None) -> None:
    if model.ratios != ratios:
        kinds = "values as they stand", "ratios (`scale='log'`)"
        raise InputError(
            f"This prior was fitted to {kinds[model.ratios]}, and these are {kinds[ratios]}. "
            "Give both the same scale."
        )
    if reference not in (None, model.reference):
        usual = model.shown(model.reference)
        raise InputError(f"The prior judges signs against {usual:g}. Leave out `reference`.")
