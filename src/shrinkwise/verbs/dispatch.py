"""What the verbs that shrink have in common: choosing the method, and where the rows live."""

from typing import Any

from shrinkwise import methods
from shrinkwise.core.errors import InputError, cannot_stream, finite_number
from shrinkwise.engine.model import Model
from shrinkwise.engine.pipeline import Dataset, run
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


def shrink_rows(
    likelihood: Likelihood, data: Any, method: Any, center: float | None, **arguments: Any
) -> Any:
    """A `Fit`, or a `LazyFit` of a lazy frame. `arguments` give the columns and their context."""
    if not is_lazy(data):
        return fit_dataset(read_dataset(likelihood, data, **arguments), method, center)
    given = {name: value for name, value in arguments.items() if value is not None}
    if whole := [name for name in given if name in NEED_ALL_ROWS]:
        raise cannot_stream(whole[0], "Collect the frame, and shrink that.")
    rows = stream_of(data, likelihood.read, given)
    return LazyFit.of(train_streamed(rows, likelihood, method, center), data, rows)


def read_dataset(likelihood: Likelihood, data: Any, **arguments: Any) -> Dataset:
    inputs, context = Inputs(data), [arguments.pop(name, None) for name in CONTEXT]
    columns, cov = likelihood.read(inputs, **arguments)
    return Dataset(likelihood, columns, Covariates.of(inputs, *context), inputs, cov)


def fit_dataset(dataset: Dataset, method: Any, center: float | None) -> Fit:
    return Fit.of(dataset, run(dataset, *_chosen(method, dataset.likelihood, center)))


def train_streamed(
    rows: Rows, likelihood: Likelihood, method: Any, center: float | None
) -> Trained:
    chosen, center = _chosen(method, likelihood, center)
    if isinstance(chosen, Model):
        if chosen.centers is not None:
            raise cannot_stream("A prior with covariates or groups", "Read the rows into memory.")
        likelihood = likelihood.adopting(chosen.likelihood)
    return train(rows, likelihood, chosen, center)


def saved_likelihood(method: Any) -> Likelihood | None:
    return method.one_model().likelihood if isinstance(method, SavedPrior) else None


def _chosen(
    method: Any, likelihood: Likelihood, center: float | None
) -> tuple[methods.Method | Model, float | None]:
    if not isinstance(method, SavedPrior):
        return methods.resolve(method, likelihood), center and finite_number(center, "center")
    model = method.one_model()
    if center is not None:
        raise InputError("A saved prior has its centre. Leave out center.")
    if model.likelihood.name != likelihood.name:
        raise InputError(
            f"This prior was fitted to {model.likelihood.given}, not to {likelihood.given}. "
            "Give it the same kind of rows."
        )
    return model, None
