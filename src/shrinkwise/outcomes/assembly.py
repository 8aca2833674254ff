"""From rows of several outcomes to a fitted ensemble, wherever the rows live."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats, Indices
from shrinkwise.core.errors import InputError, among
from shrinkwise.core.threads import in_threads, serial_blas
from shrinkwise.engine.doubts import appraiser_for
from shrinkwise.engine.model import Model
from shrinkwise.engine.pipeline import run
from shrinkwise.engine.placing import Placed
from shrinkwise.engine.request import Dataset, Outcome, Request
from shrinkwise.engine.signs import with_signs
from shrinkwise.engine.training import Trained, train
from shrinkwise.likelihoods.gaussian import Gaussian
from shrinkwise.loss.slices import SlicedSums
from shrinkwise.loss.sums import DF_SLACK
from shrinkwise.methods.auto import Auto
from shrinkwise.outcomes import noise
from shrinkwise.outcomes.ensemble import Aligned, Ensemble, Experts
from shrinkwise.outcomes.final_pass import each_alone
from shrinkwise.outcomes.folds import Drawn, Folds, Outline
from shrinkwise.outcomes.noise import Correlation
from shrinkwise.outcomes.sharing.growing import joint_priors, robust_center
from shrinkwise.outcomes.sharing.patterns import Conditional, Sharing
from shrinkwise.outcomes.sharing.vectors import BLANK, Vectors
from shrinkwise.outcomes.stacking import Trials
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.covariates import Covariates
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.source import MemoryRows, Rows

METHODS = "auto", "normal", "separate"
TRIAL_ROWS = 4000  # The rules are weighed on this many.
THREADED_ROWS = 1500
FEWEST_JOINT = 10  # Values of an outcome.


@dataclass(frozen=True)
class Brief:
    """What to do with the rows. `method` is one of `METHODS`, or a saved prior."""

    names: tuple[str, ...]
    method: str | Ensemble
    correlation: Correlation
    reference: float | None = None
    ratios: bool = False

    @property
    def has_centers(self) -> bool:
        """Whether it applies a saved prior that has a context."""
        return isinstance(self.method, Ensemble) and any(m.centers for m in self.method.alone)

    def request(self, outcome: int) -> Request:
        own = Auto() if isinstance(self.method, str) else self.method.alone[outcome]
        return Request(own, reference=self.reference, ratios=self.ratios)


@dataclass(frozen=True)
class Assembled:
    """`contradicted` says whether the outcomes are too tight together for the noise's correlation.

    `sample` holds the rows that were fitted, and `trials` how the rules did on them.
    """

    model: Ensemble
    alone: tuple[Trained, ...]
    sample: Aligned
    trials: Trials | None
    contradicted: bool

    def judges(self) -> tuple[Model | None, ...]:
        """The priors for the signs of the outcomes that have any weight alone."""
        return self._judges

    @cached_property
    def _judges(self) -> tuple[Model | None, ...]:
        used = self.model.weights[0] > 0
        return tuple(self._judge(j) if used[j] else None for j in range(len(used)))

    def _judge(self, outcome: int) -> Model | None:
        own, columns = self.model.alone[outcome], self.sample.placed[outcome].columns
        return with_signs(replace(own, frozen=self.model.frozen), MemoryRows(columns)).signs

    def for_new_rows(self) -> Ensemble:
        """With one set of priors, fitted on all the folds."""
        alone = (
            replace(own, signs=self._judge(j), frozen=True)
            for j, own in enumerate(self.model.alone)
        )
        model = replace(self.model, alone=tuple(alone), frozen=True)
        if self.trials is not None:
            with serial_blas:
                priors = joint_priors(self.sample.vectors, len(model.experts[0].priors))
            experts = _experts(
                model, priors, self.trials, self.trials, len(self.sample) > TRIAL_ROWS
            )
            model = replace(model, experts=(experts,), folds=Folds(model.folds.middle))
        return model


def streamed(rows: Rows, brief: Brief) -> Assembled:
    """For rows with no context, of which only a sample need be in memory."""
    outline, folds, sample = sampled(rows)
    datasets = [Dataset(Gaussian(), each, Covariates(), Inputs()) for each in sample.outcomes()]
    first = [replace(d, columns=d.columns.take(slice(TRIAL_ROWS))) for d in datasets]
    thin = any(d.columns.usable.sum() < TRIAL_ROWS / 10 for d in first)
    outcomes = [
        Alone(own.trained, own.placed, own.scored.sums)
        for own in _alone(datasets if thin else first, brief)
    ]
    model = _begun(outcomes, brief, folds.dividing(sample, brief.correlation.source != "assumed"))
    found = _assembled(model, model.plain(sample), outcomes, brief)
    fitted = len(outcomes[0].placed.columns)

    def finished(j: int) -> Trained:
        trained, census, request, count = (
            found.alone[j],
            outline.censuses[j],
            brief.request(j),
            fitted,
        )
        if fitted < len(sample) and found.model.weights[0, j] > 0:
            own, count = MemoryRows(datasets[j].columns), len(sample)
            trained = request.with_reference(
                train(own, Gaussian(trained.model.units), request.method, None)
            )
        # A fit does not follow the rows that it never saw, and they are the most.
        frozen = trained.model.frozen or census.rows > 2 * count
        return replace(trained, model=replace(trained.model, frozen=frozen), census=census)

    alone = in_threads(finished, range(len(datasets)), fitted < len(sample))
    model = replace(found.model, alone=tuple(each.model for each in alone))
    return replace(found, model=model, alone=tuple(alone))


def in_memory(
    datasets: Sequence[Dataset], brief: Brief, by_row: Floats | None
) -> tuple[Assembled, Aligned]:
    """With all the rows. `by_row` holds their own correlations."""
    columns = Columns.stacked([dataset.columns for dataset in datasets])
    if not (datasets[0].covariates or brief.has_centers) and columns.df is None and by_row is None:
        found = streamed(MemoryRows(columns), brief)
        return found, found.model.plain(columns)
    _, folds, sample = sampled(MemoryRows(replace(columns, position=np.arange(len(columns)))))
    outcomes, some = _alone(datasets, brief), sample.position
    assert some is not None
    each = [Alone(own.trained, own.placed.take(some), own.scored.sums) for own in outcomes]
    found = joined(each, brief, folds, sample, None if by_row is None else by_row[some])
    placed = [outcome.placed for outcome in outcomes]
    return found, found.model.aligned(placed, found.model.folds.of_rows(columns), by_row)


class Alone(NamedTuple):
    """An outcome's own fit, some of its rows as that places them, and the sums of its loss."""

    trained: Trained
    placed: Placed
    sums: SlicedSums


def joined(
    each: list[Alone], brief: Brief, folds: Folds, sample: Columns, by_row: Floats | None = None
) -> Assembled:
    """The rows of `each` are those of the `sample`."""
    model = _begun(each, brief, folds.dividing(sample, brief.correlation.source != "assumed"))
    rows = model.aligned([own.placed for own in each], model.folds.of_rows(sample), by_row)
    return _assembled(model, rows, each, brief)


def sampled(rows: Rows) -> tuple[Outline, Folds, Columns]:
    outline = rows.total(Outline.of)
    if all(census.missing == census.rows for census in outline.censuses):
        raise InputError(f"No cell has both {Gaussian.whole_row}. Check both.")
    folds = Folds.about(outline)
    return outline, folds, rows.total(partial(Drawn.of, folds)).columns


def _alone(datasets: Sequence[Dataset], brief: Brief) -> list[Outcome]:
    def of_outcome(j: int) -> Outcome:
        with among(brief.names[j]):
            return run(datasets[j], brief.request(j))

    return in_threads(of_outcome, range(len(datasets)), len(datasets[0].columns) > THREADED_ROWS)


def _begun(outcomes: list[Alone], brief: Brief, folds: Folds) -> Ensemble:
    alone = tuple(outcome.trained.model for outcome in outcomes)
    if isinstance(brief.method, Ensemble):
        return replace(brief.method, names=brief.names, alone=alone, correlation=brief.correlation)
    origin, unit = np.zeros(len(alone)), np.ones(len(alone))
    for j, columns in enumerate(outcome.placed.columns for outcome in outcomes):
        values = columns.x[~columns.missing]
        origin[j], unit[j] = np.median(values), np.std(values) or 1.0
        if columns.usable.any():
            unit[j] = np.median(columns.se[columns.usable])
    measured = np.array([each.trained.census.usable >= FEWEST_JOINT for each in outcomes])
    return Ensemble(
        brief.method, brief.names, alone, origin, unit, measured, brief.correlation, folds
    )


def _assembled(model: Ensemble, sample: Aligned, outcomes: list[Alone], brief: Brief) -> Assembled:
    with serial_blas:
        if model.correlation.source == "estimated" and model.correlation.matrix is None:
            found = noise.estimated(sample.vectors, robust_center(sample.vectors), model.names)
            model = replace(model, correlation=found)
            sample = replace(sample, vectors=sample.vectors.with_correlation(found.matrix))
        trials = None
        if not model.frozen:
            model, trials = _with_experts(model, sample)
        tight = _too_tight_together(model, sample, outcomes)
    return Assembled(model, tuple(each.trained for each in outcomes), sample, trials, tight)


def _too_tight_together(model: Ensemble, sample: Aligned, outcomes: list[Alone]) -> bool:
    """Among the outcomes whose own noise stands."""
    found = (appraiser_for(o.trained, o.sums, len(outcomes)).refutation for o in outcomes)
    sound, rows = np.array([[refutation is None] for refutation in found]), sample.vectors
    if sound.sum() < 2 or len(sample) < FEWEST_JOINT:
        return False
    priors, df = model.experts[0].priors, sample.columns.df
    center = priors[-1].center if priors else robust_center(rows)
    slack = 0.0 if df is None else DF_SLACK / float(np.nanmedian(df))
    return noise.contradicted(
        replace(rows, variance=np.where(sound, rows.variance, BLANK)), center, slack
    )


def _with_experts(model: Ensemble, sample: Aligned) -> tuple[Ensemble, Trials | None]:
    """A fold is served by priors and weights that were fitted to the other folds."""
    count, width = len(model.folds.cuts) + 1, len(model.names)
    if model.method == "separate" or count < 2 or model.measured.sum() < 2:
        apart = Experts((), np.ones((1, width)), np.ones(width))
        return replace(model, experts=(apart,), folds=Folds(model.folds.middle)), None

    def fitted(fold: int) -> tuple[Sharing, ...]:
        rows = sample.vectors.take(np.flatnonzero(sample.fold != fold))
        return joint_priors(rows, 1 if model.method == "normal" else 2)

    priors = in_threads(fitted, range(count), sample.vectors.are_many)
    first = sample.take(np.arange(min(len(sample), TRIAL_ROWS)))
    alone = each_alone(model, first)
    tried = [_tried(priors[fold], first, alone, fold) for fold in range(count)]
    total = reduce(operator.add, tried)
    experts = tuple(
        _experts(
            model,
            own,
            reduce(operator.add, tried[:k] + tried[k + 1 :]),
            total,
            len(sample) > TRIAL_ROWS,
        )
        for k, own in enumerate(priors)
    )
    effects = np.mean([normal.patterns[0].covariance for normal, *_ in priors], axis=0)
    return replace(
        model, experts=experts, effects=effects * np.outer(model.unit, model.unit)
    ), total


def _experts(
    model: Ensemble, priors: tuple[Sharing, ...], others: Trials, total: Trials, large: bool
) -> Experts:
    normal_alone = np.outer([0, 1], np.ones(len(model.names)))
    alone = total.needs_alone() if large else None
    weights = others.weights(alone) if model.method == "auto" else normal_alone
    weights = np.where(model.measured, weights, np.eye(len(weights), 1))
    return Experts(priors, weights, total.widening(weights))


def _tried(priors: tuple[Sharing, ...], sample: Aligned, alone: Floats, fold: int) -> Trials:
    def of_rows(index: Indices) -> Trials:
        rows: Vectors = sample.vectors.take(index)
        found = [Conditional(prior, rows) for prior in priors]
        means = np.array([alone[0][:, index], *(each.mean for each in found)])
        responses = np.array([alone[3][:, index], *(each.variance for each in found)])
        return Trials.of(means - rows.x, responses, rows.variance, sample.columns.usable[:, index])

    own, step = np.flatnonzero(sample.fold == fold), priors[-1].rows_at_once(sample.vectors)
    return reduce(operator.add, map(of_rows, np.array_split(own, 1 + len(own) // step)))
