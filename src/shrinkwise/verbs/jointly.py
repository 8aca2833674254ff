"""`shrink` for several outcomes a row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import InputError, among, on_scale
from shrinkwise.core.text import some_of
from shrinkwise.engine.request import Dataset
from shrinkwise.likelihoods.gaussian import Gaussian
from shrinkwise.likelihoods.interface import Likelihood
from shrinkwise.outcomes import assembly
from shrinkwise.outcomes.assembly import METHODS, Brief
from shrinkwise.outcomes.ensemble import Ensemble
from shrinkwise.outcomes.in_passes import JointStream, assemble
from shrinkwise.outcomes.noise import Correlation
from shrinkwise.results.several.batches import LazyJointFit
from shrinkwise.results.several.whole import JointFit
from shrinkwise.rows.covariates import Covariates
from shrinkwise.rows.frames import in_one_order, is_lazy, refuse_to_stream, stream_of
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.known import recognise
from shrinkwise.rows.known_totals import BENCHMARK
from shrinkwise.rows.matrices import Long, by_outcome, columns_in
from shrinkwise.rows.noise_matrix import checked_correlation
from shrinkwise.rows.source import Rows
from shrinkwise.storage.saved import SavedPrior
from shrinkwise.verbs.call import for_estimates, meaning
from shrinkwise.verbs.dispatch import CONTEXT, require_as_saved

Arguments = dict[str, Any]
_OF_ONE_OUTCOME = "cov", "center", "null", *BENCHMARK


@dataclass(frozen=True)
class Gathered:
    """One table for each outcome, all with the same rows."""

    names: tuple[str, ...]
    datasets: list[Dataset]
    long: Long | None = None


def leading_columns(arguments: Arguments) -> dict[str, Any] | None:
    """Those of the estimates, if there are several outcomes side by side."""
    role = next((role for role in "xzt" if arguments.get(role) is not None), "x")
    value = arguments.get(role)
    frame = nw.from_native(value, eager_only=True, pass_through=True)
    if role == "x" and isinstance(frame, nw.DataFrame):
        # A frame is a whole table, unless its errors come from elsewhere.
        ways = [
            v
            for k in ("se", "variance", "margin", "z", "t", "p", "neglog10p", "ci")
            if (v := arguments.get(k)) is not None
        ]
        first = ways[0][0] if ways and isinstance(ways[0], tuple) else next(iter(ways), "")
        whole = np.ndim(first) == 0 and recognise([str(c) for c in frame.columns], None, {"se"})
        if isinstance(first, str) or whole:
            return None
    return columns_in(value)


def has_several(arguments: Arguments) -> bool:
    if arguments.get("outcome") is not None or leading_columns(arguments) is not None:
        return True
    if arguments.get("noise_correlation") is not None:
        raise InputError(
            "`noise_correlation` is that of several outcomes. For that of rows, give `cov`."
        )
    return False


def shrink_several(data: Any, method: Any, arguments: Arguments) -> Any:
    """A `JointFit`, or a lazy one of a lazy frame. `arguments` are the keywords of `shrink`."""
    arguments = {name: value for name, value in arguments.items() if value is not None}
    choices = {name: arguments.pop(name, None) for name in ("noise_correlation", "reference")}
    if not is_lazy(data):
        return fit_gathered(gathered(data, method, arguments), method, **choices)
    refuse_to_stream(arguments)
    data = in_one_order(data)
    context = {name: arguments.pop(name) for name in CONTEXT if name in arguments}
    each, said = _understood(data, method, arguments)
    first, *others = each.values()
    rows = stream_of(data, Gaussian().read, [first | context, *others])
    likelihoods = {name: for_estimates(own) for name, own in each.items()}
    ratios = first["scale"] == "log"
    found = assemble_streamed(rows, likelihoods, bool(context), method, ratios, **choices)
    return LazyJointFit.of(found, data, rows, said)


def gathered(data: Any, method: Any, arguments: Arguments) -> Gathered:
    """`arguments` give columns and context."""
    arguments = {name: value for name, value in arguments.items() if value is not None}
    context = {name: arguments.pop(name, None) for name in (*CONTEXT, "outcome")}
    if context["outcome"] is None:
        return wide(data, *_understood(data, method, arguments), context)
    refuse_unfit(arguments)
    call = meaning(data, method, **arguments)
    return long(call.data, call.arguments, call.said, context)


def refuse_unfit(arguments: Arguments) -> None:
    if unfit := [name for name in _OF_ONE_OUTCOME if arguments.get(name) is not None]:
        raise InputError(
            f"`{unfit[0]}` is for tables of one outcome. Leave it out, or shrink each alone."
        )


def _understood(
    data: Any, method: Any, arguments: Arguments
) -> tuple[dict[str, Arguments], list[str]]:
    refuse_unfit(arguments)
    if arguments.get("terms") is not None:
        raise InputError("`terms` picks rows of a long table. Leave it out, or filter these first.")
    each, said = by_outcome(arguments, leading_columns(arguments) or {}), list[str]()
    for name, own in each.items():
        with among(name, data is None):
            call = meaning(data, method, **own)
        each[name], said = call.arguments, said + call.said
    require_one_scale([own["scale"] for own in each.values()])
    return each, said


def require_one_scale(scales: Sequence[str | None]) -> None:
    if len(set(scales)) > 1:
        raise InputError(
            "Some outcomes look like ratios, and some do not. Give `scale` for all of them."
        )


def wide(
    data: Any, each: dict[str, Arguments], said: Sequence[str], context: Arguments
) -> Gathered:
    inputs, read = Inputs(data), []
    inputs.said += said
    for name, arguments in each.items():
        with among(name, data is None):
            read.append(
                (likelihood := for_estimates(arguments), likelihood.read(inputs, **arguments)[0])
            )
    covariates = Covariates.of(inputs, *(context.get(name) for name in CONTEXT))
    ratios = arguments.get("scale") == "log"
    return Gathered(tuple(each), [Dataset(*own, covariates, inputs, ratios=ratios) for own in read])


def long(data: Any, arguments: Arguments, said: Sequence[str], context: Arguments) -> Gathered:
    inputs, likelihood = Inputs(data), for_estimates(arguments)
    inputs.said += said
    columns, cov = likelihood.read(inputs, **arguments)
    if cov is not None:
        raise InputError(
            "Some rows share their control, which several outcomes cannot allow for. Give "
            "`control_id=False` to treat the rows as independent."
        )
    lines = Long.of(inputs, context.get("id"), context["outcome"])
    areas = {} if context.get("neighbors") is not None else {"id": None}
    covariates = Covariates.of(inputs, *((context | areas).get(name) for name in CONTEXT))
    ratios = arguments.get("scale") == "log"
    datasets = [
        Dataset(
            likelihood,
            lines.spread(columns, j),
            covariates.take(lines.lines(j)[0]),
            inputs,
            ratios=ratios,
        )
        for j in range(len(lines.names))
    ]
    return Gathered(lines.names, datasets, lines)


def fit_gathered(
    tables: Gathered, method: Any, noise_correlation: Any = None, reference: float | None = None
) -> JointFit:
    blank = np.array([dataset.columns.missing for dataset in tables.datasets])
    brief, by_row = _plan(
        tables.names, method, tables.datasets[0].ratios, noise_correlation, reference, blank
    )
    found, rows = assembly.in_memory(tables.datasets, brief, by_row)
    return JointFit.of(found, rows, tables.datasets, tables.long)


def assemble_streamed(
    rows: Rows, likelihoods: Mapping[str, Likelihood], context: bool, method: Any, ratios: bool,
    noise_correlation: Any = None, reference: float | None = None,
) -> JointStream:  # fmt: skip
    """`likelihoods` holds each outcome's, by its name."""
    brief, _ = _plan(tuple(likelihoods), method, ratios, noise_correlation, reference, None)
    return assemble(rows, list(likelihoods.values()), brief, context)


def _plan(
    names: tuple[str, ...],
    method: Any,
    ratios: bool,
    given: Any,
    reference: float | None,
    blank: Any,
) -> tuple[Brief, Floats | None]:
    """With the rows' own correlations."""
    reference = None if reference is None else on_scale(reference, "reference", ratios)
    correlation, by_row = Correlation(), None
    if isinstance(method, SavedPrior):
        method = _in_this_order(method.ensemble(), names)
        require_as_saved(method.alone[0], ratios, reference)
        correlation = method.correlation
        if given is None and correlation.source == "by row":
            raise InputError(
                "The prior was fitted with a `noise_correlation` for each row. Give it again."
            )
    elif (method := str(getattr(method, "name", method)).strip().lower()) not in METHODS:
        raise InputError(f"Several outcomes take the method {', '.join(METHODS)}; not {method!r}.")
    if isinstance(given, str) and given.strip().lower() == "estimate":
        correlation = Correlation("estimated") if len(names) > 1 else Correlation()
    elif given is not None:
        matrix = checked_correlation(given, names, blank)
        by_row = matrix if matrix.ndim == 3 else None
        correlation = Correlation("given", matrix) if by_row is None else Correlation("by row")
    return Brief(names, method, correlation, reference, ratios), by_row


def _in_this_order(saved: Ensemble, names: tuple[str, ...]) -> Ensemble:
    """Outcomes are matched by name, or by position where either side has no names."""
    unnamed = tuple(f"outcome {k + 1}" for k in range(len(names)))
    if sorted(names) == sorted(saved.names):
        return saved.reordered([saved.names.index(name) for name in names])
    if len(names) != len(saved.names) or unnamed not in (names, saved.names):
        raise InputError(
            f"The prior has the outcomes {some_of(saved.names, 20)}, and these are "
            f"{some_of(names, 20)}. Give the same ones, with blanks for any that are lacking."
        )
    return saved
