"""A table that is never all in memory: fitting it, and then scoring any batch of its rows."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shrinkwise.context.passes import Locator
from shrinkwise.context.regression import Context
from shrinkwise.context.structure import Coded
from shrinkwise.core.arrays import Additive, Mask
from shrinkwise.core.common_error import Overlap
from shrinkwise.core.errors import InputError
from shrinkwise.core.threads import once
from shrinkwise.engine import notes, pipeline
from shrinkwise.engine.joint import Joint
from shrinkwise.engine.large import Passes, located
from shrinkwise.engine.model import Model
from shrinkwise.engine.noise_model import NoiseModel
from shrinkwise.engine.placing import Placed
from shrinkwise.engine.request import Dataset, Request
from shrinkwise.engine.scoring import Scored, overlap_of, score, with_overlap
from shrinkwise.engine.signs import Sides, signs_of, with_signs
from shrinkwise.engine.training import Trained, train
from shrinkwise.likelihoods.interface import Likelihood
from shrinkwise.likelihoods.student import Student
from shrinkwise.loss.slices import SlicedSums
from shrinkwise.rows.census import Census
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.covariates import Covariates
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.sampling import WHOLE_ROWS, WIDE_BLOCK, Register, Roll, sample_of
from shrinkwise.rows.source import BLOCK_ROWS, MemoryRows, Rows

REMEMBERED_LEVERAGE = 0.01  # So a saved prior remembers at most 100 rows for each effect.


@dataclass(frozen=True)
class BatchSums(Additive):
    """`overlap` is 0 without a context."""

    sums: SlicedSums
    overlap: Any = 0


@dataclass(frozen=True)
class Placer:
    """From rows as they were read to rows in their context. A saved prior has no `locator`."""

    model: Model
    noise: NoiseModel
    register: Register
    locator: Locator | None = None

    @classmethod
    def after(
        cls, trained: Trained, whole: Columns, likelihood: Likelihood, request: Request
    ) -> "Placer":
        """For a table that was collected `whole`, and fitted in memory."""
        labelled, fitted_to = (whole.context or Covariates()).labelled, trained.fitted_to
        register = Register.of({name: labels.names for name, labels in labelled.items()})
        locator = Locator.of(fitted_to) if isinstance(fitted_to, Context) else None
        return cls(trained.model, NoiseModel.of(likelihood, whole, request), register, locator)

    def overlap(self, placed: Placed) -> Any:
        """The sums behind the errors that these rows share with other batches; 0 if none."""
        return overlap_of(placed, self.model.units.unit, self.nodes) if self.locator else 0

    @property
    def nodes(self) -> int:
        """The effects that rows of different batches share."""
        return len(self.locator.effects.nodes) if self.locator else 0

    def prepared(self, columns: Columns) -> Columns:
        return self.register(self.noise(columns))

    def placed(self, columns: Columns) -> Placed:
        """Of rows that are `prepared`."""
        likelihood, centers = self.noise.likelihood, self.model.centers
        if centers is None:
            return Placed.plain(replace(columns, context=None))
        if self.locator is not None:
            return located(self.locator, columns)
        covariates = centers.completed(columns.context or Covariates(), columns)
        return Placed.by(
            centers.predict(likelihood, columns, covariates), likelihood, columns, centers.units
        )

    def gaps(self, columns: Columns) -> tuple[Mask | None, notes.Gaps]:
        if (centers := self.model.centers) is None:
            return None, notes.Gaps(Counter())
        given = columns.context or Covariates()
        return notes.gaps_in(
            Coded(centers.structure, centers.completed(given, columns), len(columns)), given
        )

    def with_se(self, columns: Columns) -> Columns:
        return self.batch(columns).with_se

    def batch(self, columns: Columns) -> "PlacedBatch":
        return PlacedBatch(self, columns)


@dataclass(frozen=True)
class PlacedBatch:
    """Some prepared rows, and what is worked out for them when it is asked for."""

    placer: Placer
    columns: Columns
    #: The factored equations of the context's effects, for rows that are all that is asked about.
    effects: Any = None

    @once
    def placed(self) -> Placed:
        placed = self.placer.placed(self.columns)
        if self.effects is None or placed.shared is None:
            return placed
        return replace(placed, shared=replace(placed.shared, effects=self.effects))

    @once
    def scored(self) -> Scored:
        return score(self.placer.model, self.placed)

    @once
    def joint(self) -> Joint:
        return Joint(self.placer.model, self.placed, self.scored.estimate)

    @once
    def signs(self) -> Sides:
        return signs_of(self.joint, self.placer.model.signs)

    @property
    def with_se(self) -> Columns:
        """The rows with the se of their raw values."""
        return replace(self.columns, se=self.scored.se)

    def sums(self, among: Mask | None = None) -> BatchSums:
        """Of all the rows, or of some."""
        placed, model = self.placed, self.placer.model
        if among is not None:
            rows = np.flatnonzero(among) if among.any() else np.arange(1)
            placed = placed.take(rows)
            placed = placed.weighted(
                placed.columns.loss_weights(placed.columns.usable & among[rows])
            )
        sums = (self.scored if among is None else score(model, placed)).sums
        return BatchSums(sums, self.placer.overlap(placed))


@dataclass(frozen=True)
class Streamed:
    """`rows` are prepared. `exact` are the sums of a table small enough to be collected."""

    trained: Trained
    placer: Placer
    rows: Rows
    has_gaps: bool = False
    exact: SlicedSums | None = None

    @property
    def step(self) -> int:
        return min(self.placer.locator.step, BLOCK_ROWS) if self.placer.locator else BLOCK_ROWS

    @property
    def factored(self) -> Any:
        """The equations of the context's effects, if they were fitted."""
        context: Any = self.trained.fitted_to
        return (context.whole or context.working.solved).factored if self.placer.locator else None

    def together(self, columns: Columns) -> PlacedBatch:
        """A few prepared rows from any batches."""
        return PlacedBatch(self.placer, self.placer.register(columns), self.factored)

    def settled(self, found: BatchSums) -> SlicedSums:
        """With the errors that rows of different batches share."""
        if isinstance(found.overlap, Overlap):
            return with_overlap(found.sums, found.overlap, self.factored)
        return found.sums

    def sums(self) -> SlicedSums:
        return self.exact or self.settled(self.rows.total(partial(_sums, self.placer), self.step))

    def with_model(self, model: Model) -> "Streamed":
        return replace(
            self,
            trained=replace(self.trained, model=model),
            placer=replace(self.placer, model=model),
        )

    def doubting(self, noise_error: float) -> "Streamed":
        """With one more relative error that all variances may share."""
        both = math.hypot(self.trained.noise_error, noise_error)
        return replace(self, trained=replace(self.trained, noise_error=both))

    def with_signs(self) -> "Streamed":
        own = self.trained
        return self.with_model(with_signs(own.model, self.rows, own.census, own.fitted_to))

    def to_save(self) -> Model:
        """With the rows that steered their own centres, so that it does not count them twice."""
        model, locator = self.trained.model, self.placer.locator
        if model.centers is None or model.centers.own is not None or locator is None:
            return model
        keys = np.concatenate(self.rows.total(partial(_steering, locator), self.step))
        return replace(model, centers=replace(model.centers, own=keys))


def _sums(placer: Placer, columns: Columns) -> BatchSums:
    return placer.batch(columns).sums()


def _steering(locator: Locator, columns: Columns) -> list[Any]:
    found: Any = locator.predict(columns)
    return [found.keys[found.leverage > REMEMBERED_LEVERAGE]]


@dataclass(frozen=True)
class _Counted(Additive):
    roll: Roll
    census: Census

    @classmethod
    def of(cls, columns: Columns) -> "_Counted":
        return cls(Roll.of(columns), Census.of(columns))


def run_streamed(rows: Rows, likelihood: Likelihood, request: Request) -> Streamed:
    first, method = rows.total(_Counted.of, WIDE_BLOCK), request.method
    roll, saved = first.roll, method if isinstance(method, Model) else None
    noisy = isinstance(likelihood, Student) or request.empirical_null or bool(saved and saved.null)
    in_context = roll.has_context or bool(saved and saved.centers)
    if (noisy or in_context) and roll.rows <= WHOLE_ROWS:
        return _collected(rows, sample_of(rows, roll), likelihood, request)
    noise = NoiseModel(likelihood.adopting(saved.likelihood) if saved else likelihood, None)
    census, register = first.census, Register.of({})
    if noisy:
        noise = NoiseModel.of(
            likelihood, sample_of(rows, replace(roll, levels={}, groupings=[])), request
        )
        census = (rows := rows.mapped(noise)).total(Census.of)
    locator, gaps = None, notes.Gaps(Counter())
    if isinstance(method, Model) and in_context:
        pipeline.require_context(method, roll.has_context)
        placer = Placer(method, noise, register)
        trained = train(rows.mapped(partial(_seen, placer.placed)), noise.likelihood, method, None)
        gaps = rows.total(partial(_gaps, placer), WIDE_BLOCK)
        trained = replace(trained, census=census, notes=(*trained.notes, *gaps.notes))
    elif in_context and not isinstance(method, Model):
        found = Passes.of(rows, roll, noise.likelihood, method, request.center, census)
        if found is None:
            raise InputError(
                "Hardly any rows have both a value and an error. Leave out the others."
            )
        rows, register, locator, gaps = (
            found.rows,
            found.register,
            found.locator,
            found.remarks.gaps,
        )
        trained = found.trained(
            rows.mapped(partial(_seen, partial(located, locator), step=locator.step))
        )
    else:
        trained = train(rows, noise.likelihood, method, request.center, census=census)
    trained = noise.noted(request.with_reference(trained))
    return Streamed(
        trained, Placer(trained.model, noise, register, locator), rows, bool(gaps.notes)
    )


def _seen(place: Callable[[Columns], Placed], columns: Columns, step: int | None = None) -> Columns:
    parts = MemoryRows(columns).map(
        lambda block: place(block).seen, min(step, BLOCK_ROWS) if step else len(columns)
    )
    return Columns.join(parts)


def _gaps(placer: Placer, columns: Columns) -> notes.Gaps:
    return placer.gaps(columns)[1]


def _collected(rows: Rows, whole: Columns, likelihood: Likelihood, request: Request) -> Streamed:
    context, columns = whole.context or Covariates(), replace(whole, context=None)
    outcome = pipeline.run(Dataset(likelihood, columns, context, Inputs()), request)
    placer = Placer.after(outcome.trained, whole, likelihood, request)
    has_gaps = outcome.incomplete is not None and bool(outcome.incomplete.any())
    return Streamed(
        outcome.trained, placer, rows.mapped(placer.prepared), has_gaps, outcome.scored.sums
    )
