"""What the verbs that shrink have in common: choosing the method, and where the rows live."""

from typing import Any

from shrinkwise import methods
from shrinkwise.core.errors import InputError, cannot_stream, finite_number
from shrinkwise.engine.model import Model
from shrinkwise.engine.pipeline import Dataset, Request, run
from shrinkwise.engine.training import Trained, train
from shrinkwise.likelihoods.interface import Likelihood
from shrinkwise.results.fit import Fit
from shrinkwise.results.lazy import LazyFit
from shrinkwise.rows.covariates import Covariates
from shrinkwise.rows.frames import is_lazy, stream_of
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.source import Rows
from shrinkwise.rows.stream import NEED_ALL_ROWS
from shrinkwise.storage.saved import SavedPrior

CONTEXT = "covariates", "categories", "groups"
CHOICES = "center", "reference", "null"


def shrink_rows(likelihood: Likelihood, data: Any, method: Any, **arguments: Any) -> Any:
    """A `Fit`, or a `LazyFit` of a lazy frame. `arguments` give columns, context and `CHOICES`."""
    if is_lazy(data) and (
        whole := [k for k, v in arguments.items() if v is not None and k in NEED_ALL_ROWS]
    ):
        raise cannot_stream(whole[0], "Collect the frame, and shrink that.")
    choices = {name: arguments.pop(name, None) for name in CHOICES}
    if not is_lazy(data):
        return fit_dataset(read_dataset(likelihood, data, **arguments), method, **choices)
    rows = stream_of(data, likelihood.read, {k: v for k, v in arguments.items() if v is not None})
    return LazyFit.of(train_streamed(rows, likelihood, method, **choices), data, rows)


def read_dataset(likelihood: Likelihood, data: Any, **arguments: Any) -> Dataset:
    inputs, context = Inputs(data), [arguments.pop(name, None) for name in CONTEXT]
    columns, cov = likelihood.read(inputs, **arguments)
    return Dataset(likelihood, columns, Covariates.of(inputs, *context), inputs, cov)


def fit_dataset(dataset: Dataset, method: Any, **choices: Any) -> Fit:
    request = _request(method, dataset.likelihood, **choices)
    if request.empirical_null and dataset.cov is not None:
        raise InputError("An empirical null needs independent errors. Leave out null or cov.")
    return Fit.of(dataset, run(dataset, request))


def train_streamed(rows: Rows, likelihood: Likelihood, method: Any, **choices: Any) -> Trained:
    request = _request(method, likelihood, **choices)
    if isinstance(saved := request.method, Model):
        if saved.centers or saved.null:
            feature = "A prior with covariates, groups or an empirical null"
            raise cannot_stream(feature, "Read the rows into memory.")
        likelihood = likelihood.adopting(saved.likelihood)
    return request.with_reference(train(rows, likelihood, request.method, request.center))


def saved_likelihood(method: Any) -> Likelihood | None:
    return method.one_model().likelihood if isinstance(method, SavedPrior) else None


def _request(
    method: Any,
    likelihood: Likelihood,
    center: float | None = None,
    reference: float | None = None,
    null: str | None = None,
) -> Request:
    reference = None if reference is None else finite_number(reference, "reference")
    low, high = likelihood.bounds
    if reference is not None and not low <= reference <= high:
        raise InputError(f"reference must lie between {low:g} and {high:g}, not {reference:g}.")
    if null not in (None, "empirical"):
        raise InputError(f"null must be 'empirical', or left out, not {null!r}.")
    if null and likelihood.link_name:
        raise InputError("An empirical null is for estimates, not for counts. Leave out null.")
    if not isinstance(method, SavedPrior):
        center = None if center is None else finite_number(center, "center")
        return Request(methods.resolve(method, likelihood), center, reference, bool(null))
    model = method.one_model()
    if center is not None or null:
        raise InputError("A saved prior has its centre and its null. Leave out center and null.")
    if model.signs and reference not in (None, model.reference):
        raise InputError(
            f"The prior judges signs against {model.reference:g}. Leave out reference, or fit anew."
        )
    if model.likelihood.name != likelihood.name:
        raise InputError(
            f"This prior was fitted to {model.likelihood.given}, not to {likelihood.given}. "
            "Give it the same kind of rows."
        )
    return Request(model, reference=reference)
