"""Shrink the means of units that were each observed a few times."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from shrinkwise import methods
from shrinkwise.context.adjustment import Adjustment, adjusted_stream, by_mixed_model, within_units
from shrinkwise.core.arrays import Floats, Indices
from shrinkwise.core.errors import InputError, cannot_stream
from shrinkwise.core.text import count_rows
from shrinkwise.core.variances import VariancePrior
from shrinkwise.engine.model import Model
from shrinkwise.engine.request import Dataset
from shrinkwise.likelihoods.student import Student
from shrinkwise.results.fit import Fit
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.covariates import Covariates
from shrinkwise.rows.frames import in_one_order, is_lazy, refuse_to_stream, stream_of
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.known_totals import BENCHMARK, RAW, KnownTotals
from shrinkwise.rows.observations import (
    UNITS,
    Observed,
    by_unit,
    constant,
    per_unit,
    read_observations,
    read_with_units,
    unit_sums,
)
from shrinkwise.rows.sampling import WIDE_BLOCK
from shrinkwise.rows.source import MemoryRows, Rows
from shrinkwise.verbs.dispatch import CONTEXT, fit_dataset, saved_model
from shrinkwise.verbs.observation_noise import (
    POOLED_DF,
    TWO_VALUED_FROM,
    likelihood_for,
    lopsidedness,
    two_values,
)


def shrink_means(
    values: Any,
    units: Any,
    *,
    data: Any = None,
    method: Any = "auto",
    center: float | None = None,
    covariates: Any = None,
    categories: Any = None,
    groups: Any = None,
    time: Any = None,
    neighbors: Any = None,
    id: Any = None,
    learner: Any = None,
    weights: Any = None,
    reference: float | None = None,
    null: str | None = None,
    benchmark: Any = None,
    benchmark_weights: Any = None,
    benchmark_by: Any = None,
) -> Fit:
    """One row an observation in; one row a unit out, in order of first appearance (`fit.ids`).

    Each unit's variance is moderated toward the others', and its count serves as its size. Values
    of just two kinds, such as 0 and 1, are shrunk as by `shrink_rates`. A covariate that varies
    within a unit is adjusted for, so each unit's value is its mean at the average covariates. The
    keywords are those of `shrink`; all but the covariates must be constant within a unit.
    """
    context = dict(
        zip(CONTEXT, (covariates, categories, groups, time, neighbors, id, learner), strict=True)
    )
    if is_lazy(data):
        totals = dict(zip(BENCHMARK, (benchmark, benchmark_weights, benchmark_by), strict=True))
        given = {
            k: v for k, v in (context | totals | {"weights": weights}).items() if v is not None
        }
        refuse_to_stream(given)
        rows = stream_of(
            in_one_order(data), read_with_units, given | {"values": values, "units": units}
        )
        return shrink_observed(
            rows, (values, units), method, center=center, reference=reference, null=null
        )
    dataset, counts = read_means(values, units, data, method, center, weights, **context)
    if any(given is not None for given in (benchmark, benchmark_weights, benchmark_by)):
        known = _totals(dataset, counts, units, benchmark, benchmark_weights, benchmark_by)
        dataset = replace(dataset, totals=known)
    return _fitted(dataset, counts, method, center=center, reference=reference, null=null)


def read_means(
    values: Any,
    units: Any,
    data: Any = None,
    method: Any = "auto",
    center: float | None = None,
    weights: Any = None,
    **context: Any,
) -> tuple[Dataset, Indices]:
    """One row a unit, and the observations behind each."""
    inputs = Inputs(data)
    values, labels = read_observations(inputs, values, units)
    seen = ~np.isnan(values)
    if context.get("neighbors") is not None and context.get("id") is None:
        context["id"] = units
    given, saved = Covariates.of(inputs, **context), saved_model(method)
    differing = [name for name, column in given.columns.items() if by_unit(column, labels)[1].any()]
    varying = _varying(given, differing, saved)
    binary = two_values(values[seen]) is not None
    adjustment, spreads = None, None
    added: Floats = np.zeros(1)
    if varying:
        own = Covariates({role: given.columns[role] for role in varying}, {UNITS: labels})
        if saved:
            adjustment = saved.adjustment
        elif isinstance(methods.named(method), methods.Normal) and given.learner is None:
            adjustment, spreads = by_mixed_model(values, labels, given, varying)
        else:
            rows = Columns(values, values, context=own)
            adjustment, added, _ = within_units(MemoryRows(rows), rows, len(labels.levels))
        assert adjustment is not None
        values = values - adjustment.of(own, len(values))
        inputs.said += _adjusted(adjustment, int(np.sum(own.blank_columns(len(values)) & seen)))
    weights = inputs.optional("weights", weights)
    observed = Observed(
        len(values),
        labels,
        unit_sums(values[seen], labels.codes[seen], len(labels.levels)),
        None if weights is None else constant(weights, labels, "weights"),
        per_unit(given, labels, varying),
        values,
        values[seen],
        labels.codes[seen],
    )
    dataset, count = of_units(observed, inputs, method, center, binary, added)
    return _with_adjustment(dataset, adjustment, method, binary, spreads), count


def _with_adjustment(
    dataset: Dataset, adjustment: Adjustment | None, method: Any, binary: bool, spreads: Any = None
) -> Dataset:
    if adjustment and not saved_model(method) and (binary or spreads is not None):
        pooled = Student(variances=VariancePrior(POOLED_DF, adjustment.variance, True))
        dataset = replace(dataset, likelihood=pooled)
    return replace(dataset, spreads=spreads, adjustment=adjustment)


def of_units(
    observed: Observed,
    inputs: Inputs,
    method: Any,
    center: float | None,
    binary: bool = False,
    added: Any = 0.0,
) -> tuple[Dataset, Indices]:
    """`added` is the variance that an adjustment adds to each mean."""
    (count, mean, squares), name = observed.sums, inputs.names["values"]
    se = np.sqrt(squares / np.maximum(count * (count - 1), 1) + added)
    columns = Columns(
        mean, se, count, np.arange(len(mean)), observed.weights, np.maximum(count - 1, 0)
    )
    replace(columns, df=None).check({"x": name, "se": name, "size": "n", "weights": "weights"})
    values = _some_values(observed)
    likelihood, columns = likelihood_for(columns, values, name, method, center)
    inputs.ids, inputs.length, skewed = observed.units.levels, observed.rows, None
    if not (likelihood.link_name or binary or two_values(values[~np.isnan(values)])):
        codes = observed.first_units
        skewed = lopsidedness(observed.first - mean[codes], count[codes], name)
    return Dataset(likelihood, columns, observed.context, inputs, None, skewed), count.astype(
        np.intp
    )


def shrink_observed(rows: Rows, names: tuple[str, str], method: Any, **choices: Any) -> Fit:
    """Of a stream that `read_with_units` reads. `names` are those of its values and its units."""
    inputs, observed, saved = Inputs(), rows.total(Observed.of, WIDE_BLOCK), saved_model(method)
    inputs.names = dict(zip(("values", "units"), names, strict=True))
    given, center = observed.context, choices.get("center")
    varying = _varying(given, [name for name in given.columns if name in observed.varying], saved)
    if strays := observed.varying - {*varying}:
        raise InputError(f"Column {min(strays)!r} varies within a unit. Give one value a unit.")
    if not varying:
        return _fitted(*of_units(observed, inputs, method, center), method, **choices)
    if not saved and isinstance(methods.named(method), methods.Normal):
        raise cannot_stream(
            f"The mixed model of {varying[0]!r}, which varies within a unit,",
            "Read the rows into memory, or use the method auto.",
        )
    values = _some_values(observed)
    binary = two_values(values) is not None
    rows, found = adjusted_stream(
        rows, observed.units, varying, saved.adjustment if saved else None
    )
    inputs.said += _adjusted(found.adjustment, found.blank)
    observed = rows.total(Observed.of, WIDE_BLOCK)
    dataset, count = of_units(observed, inputs, method, center, binary, found.added)
    return _fitted(
        _with_adjustment(dataset, found.adjustment, method, binary), count, method, **choices
    )


def _some_values(observed: Observed) -> Floats:
    """Enough to tell whether they are of two kinds."""
    return np.append(observed.kinds, observed.first[len(observed.kinds) : TWO_VALUED_FROM])


def _fitted(dataset: Dataset, counts: Indices, method: Any, **choices: Any) -> Fit:
    fit, inputs = fit_dataset(dataset, method, **choices), dataset.inputs
    shown = {
        inputs.names["units"]: inputs.ids,
        "n": counts,
        "mean": fit.columns.x,
        "se": fit.columns.se,
    }
    blank = (inputs.length or 0) - int(counts.sum())
    notes = [f"{count_rows(blank)} with a blank value: left out."] if blank else []
    return replace(fit, inputs=inputs.summarised(shown)).with_notes(notes)


def _totals(
    dataset: Dataset, counts: Indices, units: Any, totals: Any, weights: Any, by: Any
) -> KnownTotals | None:
    """From columns that have one value an observation."""
    inputs = dataset.inputs
    labels = inputs.labels("units", units)
    if not (
        totals is None
        or isinstance(totals, Real | Mapping)
        or (isinstance(totals, str) and totals == RAW)
    ):
        totals = constant(inputs.numbers("benchmark", totals), labels, "benchmark")
    if weights is not None:
        weights = constant(
            inputs.numbers("benchmark_weights", weights), labels, "benchmark_weights"
        )
    if by is not None:
        groups = constant(inputs.labels("benchmark_by", by), labels, "benchmark_by")
        by = np.array([*groups.levels.tolist(), None], dtype=object)[groups.codes]
    return KnownTotals.of(Inputs(), dataset.columns, 1.0 * counts, totals, weights, by)


def _varying(given: Covariates, differing: list[str], saved: Model | None) -> list[str]:
    """The covariates of single observations. A blank alone does not make one."""
    if saved:
        varying = saved.adjustment.covariates if saved.adjustment else []
        if absent := [name for name in varying if name not in given.columns]:
            raise InputError(f"The prior was fitted with {absent[0]!r}. Pass it again.")
        return varying
    return differing


def _adjusted(adjustment: Adjustment, blank: int) -> list[str]:
    slopes = [f"{name} {value:.6g}" for name, value in adjustment.coefficients.items()]
    said = f"Adjusted each observation for {', '.join(slopes[:8])}{', …' * (len(slopes) > 8)}."
    said += f" Within a unit they then vary with sd {adjustment.variance**0.5:.6g}."
    return [said + f" {count_rows(blank)} with a blank got the average." * bool(blank)]
