"""What a streamed command fits, and what it makes of each batch: for one outcome, or several."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Protocol

import numpy as np
import polars as pl

from shrinkwise.cli import selections
from shrinkwise.cli.arguments import Assignment
from shrinkwise.cli.outputs import Outputs, draw_columns
from shrinkwise.cli.parts import AnyPart, JointPart, Part
from shrinkwise.cli.questions import Questions, marked_rows, require_one_row, rows_named
from shrinkwise.core.arrays import Additive
from shrinkwise.core.errors import on_scale
from shrinkwise.engine.out_of_core import PlacedBatch, Placer, Streamed
from shrinkwise.files.table import Table
from shrinkwise.report.listing import Answers
from shrinkwise.results import shipping
from shrinkwise.results.by_batch import (
    Drawer,
    batch_results,
    chance_above,
    has_status,
    robust_rule,
    stacked,
)
from shrinkwise.results.glimpse import Glimpse
from shrinkwise.results.picking import EffectSums, Highest, PickedSums, Picker, Sure
from shrinkwise.results.robust import RobustRule
from shrinkwise.results.several.batches import BatchWork, CellTally, JointSummary
from shrinkwise.results.several.overview import Overview
from shrinkwise.results.summary import Summary
from shrinkwise.results.summing import compounding
from shrinkwise.rows.arm_survey import ArmSurvey
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.source import MemoryRows, Rows
from shrinkwise.storage.saved import SavedPrior
from shrinkwise.verbs.dispatch import fit_streamed
from shrinkwise.verbs.jointly import assemble_streamed

Added = dict[str, np.ndarray]


class Task(Protocol):
    """What goes to the workers. A batch's tally adds to the others'."""

    def __call__(self, table: Table, columns: Columns, status: bool) -> tuple[Any, Added]: ...


@dataclass(frozen=True)
class Job:
    """`part` makes the result of a level of --by from its tally, and how the table was read."""

    task: Task
    part: Callable[[str | None, Any, list[str]], AnyPart]
    saved: SavedPrior | None
    needs_status: bool = False


def fitted_job(
    rows: Rows, arms: ArmSurvey | None, roles: Assignment, options: dict[str, Any],
    questions: Questions, outputs: Outputs,
) -> Job:  # fmt: skip
    ratios = roles.source.scale == "log"
    above, ship = (
        None if value is None else on_scale(value, "threshold", ratios)
        for value in (questions.above, questions.ship)
    )
    if roles.outcomes:
        return _of_several(rows, roles, options | {"ratios": ratios}, above, questions, outputs)
    likelihood = roles.source.likelihood(options["method"])
    found = fit_streamed(rows, likelihood, arms=arms, ratios=ratios, **options)
    if outputs.output or outputs.save or questions.selects:
        found = found.with_signs()
        found.trained.model.prepare(outputs.level if outputs.output else None, above)
    picker: Picker | None = None
    if count := questions.top or questions.top_raw:
        picker = Highest.of(found, count, raw=questions.top is None)
    elif questions.discoveries is not None:
        picker = Sure.of(found, questions.discoveries, questions.side)
    task = _Single(
        found.placer, found.step, found.trained.census.rows, outputs, roles.source.by, above, ship,
        picker, questions, compounding(questions.compound, bool(arms and arms.lifts)),
        robust_rule(found, outputs.level) if questions.robust else None,
        Drawer.of(found, outputs.draws, questions.seed) if outputs.draws else None,
    )  # fmt: skip
    return Job(
        task,
        lambda level, tally, said: _part(
            found, task, level, tally, [*said, *(arms.said if arms else ())]
        ),
        SavedPrior(found.to_save()) if outputs.save else None,
        has_status(found),
    )


@dataclass(frozen=True)
class _Seen(Additive):
    """All but the first two are 0 if they were not asked for."""

    sums: Any
    glimpse: Glimpse
    picked: Any
    costs: Any
    contrast: Any
    named: Any
    half_lengths: float


@dataclass(frozen=True)
class _Single:
    placer: Placer
    step: int
    rows: int
    outputs: Outputs
    by: str | None
    above: float | None
    ship: float | None
    picker: Picker | None
    questions: Questions
    unit: str
    robust: RobustRule | None
    drawer: Drawer | None

    def __call__(self, table: Table, columns: Columns, status: bool) -> tuple[_Seen, Added]:
        names = table.names(besides=self.by)
        select = self.questions.select
        marked = None if select is None else marked_rows(table.labels(select))

        def of_block(block: Columns) -> tuple[_Seen, Added]:
            own = slice(first := block.start - columns.start, first + len(block))
            batch, chosen = self.placer.batch(block), None if marked is None else marked[own]
            return self._of_batch(batch, names[own] if names.width else names, chosen, status)

        seen, added = zip(
            *MemoryRows(self.placer.prepared(columns)).map(of_block, self.step), strict=True
        )
        return reduce(operator.add, seen), stacked(added)

    def _of_batch(
        self, batch: PlacedBatch, names: pl.DataFrame, chosen: Any, status: bool
    ) -> tuple[_Seen, Added]:
        costs: Any
        asked, outputs, costs = Added(), self.outputs, 0
        if self.above is not None:
            asked["p_above"] = chance_above(self.above, batch)
        stakes = None if self.ship is None else shipping.stakes(batch.joint, self.ship)
        chosen = stakes.ship if stakes else self.picker(batch) if self.picker else chosen
        if chosen is not None:
            asked["selected"] = chosen
        if isinstance(self.picker, Sure):
            asked |= self.picker.to_columns(batch.signs, batch.columns.missing)
        if stakes:
            asked, costs = asked | stakes.to_columns(), stakes.costs(batch.columns.missing)
        (named, contrast), halves = self._contrast(batch, names), 0.0
        if self.robust:
            robust = self.robust.intervals(batch.with_se, self.placer.model)
            asked, halves = asked | robust.to_columns(), robust.half_lengths(batch.columns.usable)
        glimpse = Glimpse.of(batch, self.rows, bool(outputs.report or outputs.plot), names, asked)
        picked = 0 if chosen is None else PickedSums.of(batch, chosen, self.unit)
        seen = _Seen(batch.sums(), glimpse, picked, costs, contrast, named, halves)
        if not outputs.output:
            return seen, {}
        drawn = draw_columns(self.drawer(batch)) if self.drawer else {}
        return seen, batch_results(batch, outputs.level, status) | asked | drawn

    def _contrast(self, batch: PlacedBatch, names: pl.DataFrame) -> tuple[Any, Any]:
        """How many rows have each of its names, and its sums."""
        if (pair := self.questions.contrast) is None:
            return 0, 0
        one, other = (rows_named(names, name, len(batch.columns)) for name in pair)
        return np.array([one.sum(), other.sum()]), EffectSums.of(batch, 1.0 * one - other)


def _part(found: Streamed, task: _Single, by: str | None, seen: _Seen, said: list[str]) -> Part:
    questions = task.questions
    summary, level = (
        Summary.of(found.trained, found.exact or found.settled(seen.sums), said),
        task.outputs.level,
    )
    fit = seen.glimpse.fit(found, summary)
    answers = questions.of_population(fit, level)
    answers.columns = {column.name: column.to_numpy() for column in seen.glimpse.asked}
    if seen.picked:
        picks = selections.Picks.of_stream(
            found, summary, seen.picked, level, task.unit, questions.select is None or None
        )
        if isinstance(task.picker, Sure):
            selections.tell_discoveries(picks, task.picker.null_share, level, answers)
        else:
            selections.tell_selection(picks, level, answers)
        selections.tell_own_error(picks, level, answers)
    if task.ship is not None:
        selections.tell_costs(seen.costs, fit.model.ratios, answers)
    if questions.contrast:
        for name, count in zip(questions.contrast, seen.named.tolist(), strict=True):
            require_one_row(count, name, seen.glimpse.table)
        effect = seen.contrast.effect(found, level)
        selections.tell_contrast(questions.contrast, effect, fit.model.ratios, level, answers)
    if task.robust:
        half = seen.half_lengths / found.trained.census.usable
        selections.tell_robust(task.robust.coefficients, half, answers)
    return Part(by, fit, np.arange(len(fit)), seen.glimpse.table, answers)


def _of_several(
    rows: Rows, roles: Assignment, options: dict[str, Any], above: float | None,
    questions: Questions, outputs: Outputs,
) -> Job:  # fmt: skip
    likelihoods = {name: own.source.likelihood(None) for name, own in roles.outcomes.items()}
    context = roles.streams_context
    stream, rate = assemble_streamed(rows, likelihoods, context, **options), questions.discoveries
    level, found = outputs.level if outputs.output else None, stream.found
    work = BatchWork.of(stream, level, above, bool(level) or rate is not None)
    work = work if rate is None else work.with_discoveries(rows, rate, questions.side)

    def part(by: str | None, tally: CellTally, said: list[str]) -> JointPart:
        summary = Overview.of(found, stream.exact or stream.settled(tally.sums), said)
        fit, answers = JointSummary(summary, found), Answers()
        if sure := tally.discovered:
            loss = partial(summary.reckoner.part, stream.settled(sure.loss), True)
            counts = sure.by_outcome, sure.rows, sure.wrong
            selections.tell_discovered_cells(fit, *counts, loss, outputs.level, answers)
        return JointPart(by, summary, fit, answers=answers)

    return Job(_Several(work), part, SavedPrior(found.for_new_rows()) if outputs.save else None)


@dataclass(frozen=True)
class _Several:
    work: BatchWork

    def __call__(self, table: Table, columns: Columns, status: bool) -> tuple[Any, Added]:
        return self.work(columns)
