"""`shrink` and `apply` on files that are never all in memory, here or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl

from shrinkwise.cli.arguments import Assignment
from shrinkwise.cli.jobs import Job, fitted_job
from shrinkwise.cli.last_pass import PARQUET, LastPass, Progress, Reader
from shrinkwise.cli.outputs import Outputs
from shrinkwise.cli.parts import AnyPart, Part
from shrinkwise.cli.population_options import given_options
from shrinkwise.cli.portions import correlation_option, levels
from shrinkwise.cli.progress import busy, counted
from shrinkwise.cli.questions import Questions
from shrinkwise.cli.roles import Source
from shrinkwise.core.atomic import is_device, whole_file, whole_folder
from shrinkwise.core.errors import InputError, among
from shrinkwise.core.lockstep import in_lockstep
from shrinkwise.core.threads import serial_blas
from shrinkwise.files.convention import Convention
from shrinkwise.files.folders import Files
from shrinkwise.files.opening import STANDARD_STREAM
from shrinkwise.files.partitions import Hints, segments_of
from shrinkwise.files.spreadsheet import formula_note
from shrinkwise.files.survey import Uses
from shrinkwise.files.table import Table
from shrinkwise.files.write import Format, write_batches
from shrinkwise.results.fit import Fit
from shrinkwise.rows.arms import independent
from shrinkwise.rows.observations import read_with_units
from shrinkwise.rows.ratios import TELLING_ROWS
from shrinkwise.rows.runners import DaskRunner, Partition, Runner, add_up
from shrinkwise.rows.stream import ByKey, Errand, SharedPass, Stream, needing_all_rows
from shrinkwise.storage.saved import SavedPrior
from shrinkwise.verbs.by import require_few
from shrinkwise.verbs.means import shrink_observed

T = TypeVar("T")
Options = Callable[[str | None], dict[str, Any]]  # The verb's options for each level of --by.


@dataclass(frozen=True)
class Order:
    """`scale` is that of a prior which is applied, and `title` that of the report."""

    source: Source
    options: Options
    scale: str | None
    questions: Questions
    outputs: Outputs
    title: str

    def saved(self, each: dict[str | None, SavedPrior]) -> SavedPrior:
        """With the options that describe its columns."""
        centers = next(iter(each.values())).first_model().centers
        atlas = centers and centers.structure.atlas
        lasting = self.source.lasting() | ({"id": atlas.column} if atlas and atlas.column else {})
        whole = SavedPrior({k or "": v for k, v in each.items()}) if self.source.by else each[None]
        return replace(whole, options=lasting)


def obstacles(roles: Assignment, questions: Questions, outputs: Outputs) -> list[str]:
    """The options given that need all rows at once. Observations leave one row a unit in memory."""
    asked = [] if roles.source.unit else [*given_options(questions), *given_options(outputs)]
    given = needing_all_rows([*roles.source.given(), *asked])
    workbook = ["output FILE.xlsx"] if outputs.form.kind == "xlsx" and asked else []
    return [f"--{name.replace('_', '-')}" for name in (*given, *workbook)]


class _Shown(Runner):
    """Shows each pass's progress on a terminal."""

    def __init__(self, passes: Iterator[str]) -> None:
        self.passes = passes

    def each(self, partitions: Sequence[Partition]) -> Iterable[Partition]:
        return counted(partitions, next(self.passes, "Shrinking"))

    def total(self, task: Callable[[Partition], T | None], partitions: Sequence[Any]) -> T | None:
        return add_up(task(partition) for partition in self.each(partitions))


@contextmanager
def _runner(scheduler: str | None) -> Iterator[Runner]:
    if scheduler is None:
        yield _Shown(iter(["Reading", "Counting", "Summarising"]))
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install the extra: shrinkwise[dask].") from None
    try:
        client = Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler!r}: {error}") from None
    with client, busy("Working on the cluster"):
        yield DaskRunner()


def run_streamed(files: Files, scheduler: str | None, roles: Assignment, order: Order) -> None:
    outputs, by = order.outputs, roles.source.by
    output, uses = outputs.output, roles.uses(labels=[order.questions.select])
    if scheduler and output and (output == STANDARD_STREAM or is_device(output)):
        raise InputError("A cluster writes to a path that its workers share, not to a pipe.")
    with _runner(scheduler) as runner:
        convention = Convention.of(
            files, uses, roles.preferences, lambda surveyor: runner.sum(surveyor, files.segments)
        )
        partitions = [
            Partition(
                partial(convention.frames, segment), repr(segment.name), segment.first_row, number
            )
            for number, segment in enumerate(files.segments)
        ]
        quiet, names = Runner() if isinstance(runner, _Shown) else runner, _names(uses)
        roles = quiet.sum(partial(_with_scale, roles, convention, order.scale), [partitions])
        # Reading does not depend on the method.
        read = read_with_units if roles.source.unit else roles.source.likelihood(None).read
        reader = Reader(roles, convention, read)
        rows = Stream(partitions, partial(reader.columns, None), names, runner)
        said = [*roles.said, *convention.said]
        with serial_blas:
            parts = (_of_units if roles.source.unit else _of_rows)(reader, rows, order, said)
    outputs.show(parts, by)


def _each_level(reader: Reader, rows: Stream, job: Callable[[Any, Stream], T]) -> dict[Any, T]:
    """The levels of --by share each reading of the rows."""
    if not reader.roles.source.by:
        return {None: job(None, rows)}

    def of_level(level: str | None, ask: Callable[[Errand], Any]) -> T:
        with among(level):
            return job(level, replace(rows, starts={}, shared=ask))

    def serve(tasks: dict[Any, Errand]) -> Any:
        return rows.runner.total(SharedPass(reader.tables, rows.names, tasks), rows.partitions)

    found = rows.runner.sum(partial(_levels, reader, rows.names), rows.partitions)
    require_few(len(found) - (None in found), "stream")
    return in_lockstep(of_level, sorted(found, key=lambda level: level is None), serve)


def _names(uses: Uses) -> list[str]:
    return list(dict.fromkeys([*uses.numbers, *uses.either, *uses.labels]))


def _levels(reader: Reader, names: Sequence[str], partition: Partition) -> ByKey:
    def of_frame(frame: pl.DataFrame) -> Iterable[str | None]:
        return levels(Table(frame, reader.convention), reader.roles.source.by)

    found = ByKey()
    for some in partition.read(of_frame, names):
        found.update(dict.fromkeys(some, 0))
        require_few(len(found) - 1, "stream")
    return found


def _of_units(reader: Reader, rows: Stream, order: Order, said: list[str]) -> list[AnyPart]:
    source, outputs, parts = order.source, order.outputs, list[AnyPart]()
    if order.questions.select:
        raise InputError("--select marks rows, and here the result has one row a unit. Use --top.")

    def fitted(level: str | None, own: Stream) -> Fit:
        return shrink_observed(own, (source.value or "", source.unit or ""), **order.options(level))

    for level, fit in _each_level(reader, rows, fitted).items():
        assert fit.inputs.frame is not None
        names = fit.inputs.frame.to_native()[:, :1]
        answers = order.questions.answer(fit, names, None, outputs.level)
        parts.append(
            Part(level, fit.with_reading(said * (not parts)), np.arange(len(fit)), names, answers)
        )
    saved = order.saved({part.level: part.fit.saved for part in parts}) if outputs.save else None
    return outputs.write(parts, None, source.by, saved, order.title, order.questions.seed)


def _of_rows(reader: Reader, rows: Stream, order: Order, said: list[str]) -> list[AnyPart]:
    outputs, by, streams = order.outputs, order.source.by, {}

    def fitted(level: str | None, own: Stream) -> Job:
        arms = (
            independent(own.total_of_frames(reader.survey)) if reader.roles.source.treated else None
        )
        streams[level] = own = replace(own, convert=partial(reader.columns, arms))
        options = order.options(level) | correlation_option(reader.roles)
        return fitted_job(own, arms, reader.roles, options, order.questions, outputs)

    jobs = _each_level(reader, rows, fitted)
    output, runner, partitions = outputs.output, rows.runner, list(rows.partitions)
    last = LastPass(
        reader,
        {level: job.task for level, job in jobs.items()},
        {level: own.convert for level, own in streams.items()},
        {level: own.starts for level, own in streams.items()},
        any(job.needs_status for job in jobs.values()),
        outputs,
        PARQUET if _is_folder(output) else outputs.form,
    )
    with ExitStack() as drafts:
        if outputs.save:
            saved = order.saved({level: job.saved for level, job in jobs.items() if job.saved})
            # The reader of standard output may stop early, and the prior must not be lost then.
            at_once = output == STANDARD_STREAM
            saved.save(outputs.save if at_once else drafts.enter_context(whole_file(outputs.save)))
        if output is None:
            tally = _over(runner, last.tally, partitions)
        elif _is_folder(output):
            folder = drafts.enter_context(whole_folder(output))
            tally = _over(runner, partial(last.write_parts, folder), partitions)
        else:
            # What is said of the rows may still fail, and then no file may appear.
            draft = (
                output if output == STANDARD_STREAM else drafts.enter_context(whole_file(output))
            )
            tally = _write_file(last, partitions, runner, draft)
        parts = list[AnyPart]()
        for level, job in jobs.items():
            with among(level, bool(by)):
                parts.append(job.part(level, tally.found.pop(level), said * (not parts)))
        parts[0] = parts[0].with_notes(formula_note(tally.formulas))
        outputs.draw(parts, by, order.title, drafts)
    return parts


def _over(runner: Runner, work: Callable[[Any], Progress], partitions: list[Partition]) -> Progress:
    """Here one tally serves all partitions. On a cluster each has its own."""
    if isinstance(runner, _Shown):
        return work(runner.each(partitions))
    return runner.sum(work, [[partition] for partition in partitions])


def _is_folder(output: Path | None) -> bool:
    """A name with no ending gets a folder of Parquet parts, unless it is a device or a pipe."""
    return not (output is None or output.suffix or output == STANDARD_STREAM or is_device(output))


def _with_scale(
    roles: Assignment, convention: Convention, scale: str | None, partitions: list[Partition]
) -> Assignment:
    """Decided on the table's first rows, as in memory."""
    frames: list[pl.DataFrame] = []
    for partition in partitions:
        check = partial(_checked, roles, convention)
        for frame in partition.read(check, _names(roles.uses())):
            frames.append(frame.head(TELLING_ROWS))
            if sum(map(len, frames)) >= TELLING_ROWS:
                return roles.with_scale(Table(pl.concat(frames), convention), scale)
    return roles.with_scale(Table(pl.concat(frames), convention), scale)


def _checked(roles: Assignment, convention: Convention, frame: pl.DataFrame) -> pl.DataFrame:
    """So that an error names its own file and row."""
    roles.arguments(Table(frame.head(TELLING_ROWS), convention))
    return frame


def _write_file(
    last: LastPass, partitions: list[Partition], runner: Runner, output: Path
) -> Progress:
    """`output` is a draft already, or standard output."""
    if isinstance(runner, _Shown):
        tally = Progress()
        frames = (frame for p in runner.each(partitions) for frame in last.frames(p, tally))
        write_batches(frames, output, last.form)
        return tally
    # Workers write their parts beside the output, and one of them joins those.
    parts = output.with_name(f".{output.name}.parts")
    with whole_folder(parts, keep=False) as folder:
        tally = _over(runner, partial(last.write_parts, folder), partitions)
        runner.total(partial(_join_parts, folder, last.form), [folder / "joined"])
        (folder / "joined").replace(output)
    return tally


def _join_parts(folder: Path, form: Format, output: Path) -> None:
    segments = (p for path in sorted(folder.glob("part-*")) for p in segments_of(path, Hints()))
    write_batches(
        (batch.frame for segment in segments for batch in segment.batches()), output, form
    )
