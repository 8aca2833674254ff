"""`shrink` and `apply` on files that are never all in memory, here or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl

from shrinkwise.cli.outputs import Outputs, Part, with_added
from shrinkwise.cli.progress import busy, counted
from shrinkwise.cli.questions import Answers, Questions
from shrinkwise.cli.roles import Source
from shrinkwise.core.atomic import whole_file, whole_folder
from shrinkwise.core.errors import InputError
from shrinkwise.engine.joint import Joint
from shrinkwise.engine.pipeline import Dataset, Outcome
from shrinkwise.engine.placing import Placed
from shrinkwise.engine.scoring import score
from shrinkwise.engine.signs import with_signs
from shrinkwise.engine.training import Trained
from shrinkwise.files.partitions import partitions_of
from shrinkwise.files.read import STANDARD_STREAM
from shrinkwise.files.table import Table
from shrinkwise.files.write import write_batches
from shrinkwise.likelihoods.interface import Likelihood
from shrinkwise.loss.slices import SlicedSums
from shrinkwise.report.listing import highest_rows
from shrinkwise.results.fit import Fit
from shrinkwise.results.lazy import batch_results
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.covariates import Covariates
from shrinkwise.rows.frames import batch_columns
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.stream import NEED_ALL_ROWS, DaskRunner, Partition, Runner, Stream, add_up
from shrinkwise.verbs.dispatch import CONTEXT, train_streamed

T = TypeVar("T")
SHOWN_ROWS = 20


def obstacles(
    source: Source, questions: Questions, outputs: Outputs, choices: dict[str, Any]
) -> list[str]:
    """The options given that need all rows at once."""
    options = source.given() | vars(questions) | vars(outputs) | choices
    given = [name for name, value in options.items() if value and name in NEED_ALL_ROWS]
    workbook = (
        ["output FILE.xlsx"] if outputs.output and outputs.output.suffix.lower() == ".xlsx" else []
    )
    return [f"--{name.replace('_', '-')}" for name in (*given, *workbook)]


@dataclass(frozen=True)
class _Reader:
    source: Source
    likelihood: Likelihood

    def __call__(self, frame: pl.DataFrame) -> Columns:
        return self.with_table(frame)[1]

    def with_table(self, frame: pl.DataFrame) -> tuple[Table, Columns]:
        table = self.source.table(frame)
        given = self.source.arguments(table).items()
        arguments = {name: value for name, value in given if name not in (*CONTEXT, "per")}
        return table, batch_columns(self.likelihood.read, arguments)


@dataclass(frozen=True)
class _Progress:
    """The loss so far, and the highest rows so far with their names."""

    sums: SlicedSums
    columns: Columns
    estimate: np.ndarray
    names: pl.DataFrame

    def __add__(self, other: "_Progress") -> "_Progress":
        names = pl.concat([self.names, other.names], how="diagonal_relaxed")
        columns = Columns.join([self.columns, other.columns])
        return _Progress(
            self.sums + other.sums, columns, np.append(self.estimate, other.estimate), names
        ).highest()

    def highest(self) -> "_Progress":
        if len(self.estimate) <= SHOWN_ROWS:
            return self
        rows = np.sort(highest_rows(self.estimate, self.columns.missing, SHOWN_ROWS))
        names = self.names[rows] if self.names.width else self.names
        return _Progress(self.sums, self.columns.take(rows), self.estimate[rows], names)


@dataclass(frozen=True)
class _Pass:
    """The last pass. `schema` is the first batch's, which every other must match."""

    reader: _Reader
    trained: Trained
    level: float
    above: float | None
    typed: bool
    schema: pl.Schema | None = None

    def batch(self, writing: bool, frame: pl.DataFrame) -> tuple[_Progress, pl.DataFrame]:
        table, columns = self.reader.with_table(frame)
        placed = Placed.plain(columns)
        scored = score(self.trained.model, placed)
        tally = _Progress(scored.sums, columns, scored.estimate, table.names()).highest()
        if not writing:
            return tally, frame
        added = batch_results(self.trained, columns, scored, self.level)
        if self.above is not None:
            added["p_above"] = (
                1
                - Joint(self.trained.model, placed, scored.estimate).tails(
                    self.above, np.arange(len(columns))
                )[0]
            )
        given = table.for_output(self.typed)
        return tally, self._aligned(Table(with_added(given, added)))

    def _aligned(self, table: Table) -> pl.DataFrame:
        if self.schema is None:
            return table.frame
        if len(table.frame.columns) != len(self.schema) or not all(map(table.find, self.schema)):
            raise InputError("Its columns differ from those of the first file. Give all the same.")
        frame = pl.DataFrame({name: table.column(name) for name in self.schema})
        other = [
            c.name
            for c in frame
            if c.dtype != self.schema[c.name] and c.count() and not c.dtype.is_integer()
        ]
        if self.typed and other:
            raise InputError(
                f"Column {other[0]!r} has another type than in the first file. Write CSV."
            )
        return frame.cast(self.schema) if self.typed else frame

    def tally(self, partition: Partition) -> _Progress | None:
        return add_up(tally for tally, _ in partition.read(partial(self.batch, False), None))

    def frames(self, partition: Partition, tallies: list[_Progress]) -> Iterator[pl.DataFrame]:
        for tally, frame in partition.read(partial(self.batch, True), None):
            tallies[:] = [tallies[0] + tally if tallies else tally]
            yield frame

    def write_part(self, folder: Path, partition: Partition) -> _Progress | None:
        tallies: list[_Progress] = []
        write_batches(
            self.frames(partition, tallies), folder / f"part-{partition.number:06d}.parquet"
        )
        return add_up(tallies)

    def first_schema(self, partition: Partition) -> list[pl.Schema] | None:
        heads = replace(
            partition, batches=lambda names: (f.head(200) for f in partition.batches(names))
        )
        return next(([frame.schema] for frame in self.frames(heads, [])), None)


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
        yield _Shown(iter(["Counting", "Summarising"]))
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


def run_streamed(
    files: list[Path],
    scheduler: str | None,
    source: Source,
    options: dict[str, Any],
    above: float | None,
    outputs: Outputs,
) -> None:
    reader, output = _Reader(source, source.likelihood(options["method"])), outputs.output
    partitions = [replace(p, number=k) for k, p in enumerate(partitions_of(files, source.wanted))]
    if scheduler and output == STANDARD_STREAM:
        raise InputError("A cluster writes to a path that its workers share, not to -o -.")
    with _runner(scheduler) as runner, ExitStack() as drafts:
        rows = Stream(partitions, reader, source.wanted, runner)
        trained = train_streamed(rows, reader.likelihood, **options)
        if output or outputs.save:
            trained = replace(trained, model=with_signs(trained.model, rows))
        prior = drafts.enter_context(whole_file(outputs.save)) if outputs.save else None
        typed = (
            output is not None
            and output.suffix.lower() in ("", ".parquet")
            and output != STANDARD_STREAM
        )
        last = _Pass(reader, trained, outputs.level, above, typed)
        if output is None:
            tally = runner.total(last.tally, partitions)
        else:
            trained.model.prepare(outputs.level, above)
            tally = _write(last, partitions, runner, output, drafts)
        assert tally is not None
        shown = Placed.plain(tally.columns)
        outcome = Outcome(trained, shown, replace(score(trained.model, shown), sums=tally.sums))
        fit = Fit.of(
            Dataset(reader.likelihood, tally.columns, Covariates({}, None), Inputs()), outcome
        )
        if prior is not None:
            replace(fit.saved, options=source.lasting()).save(prior)
    outputs.show([Part(None, fit, np.arange(len(fit)), tally.names, Answers())], None)


def _write(
    last: _Pass, partitions: list[Partition], runner: Runner, output: Path, drafts: ExitStack
) -> _Progress | None:
    """To one file, or to a folder of Parquet parts if the name has no ending."""
    quiet = Runner() if isinstance(runner, _Shown) else runner
    schemas = (quiet.total(last.first_schema, [partition]) for partition in partitions)
    last = replace(last, schema=next(schema for schema in schemas if schema)[0])
    if last.typed and not output.suffix:
        folder = drafts.enter_context(whole_folder(output))
        return runner.total(partial(last.write_part, folder), partitions)
    draft = output if output == STANDARD_STREAM else drafts.enter_context(whole_file(output))
    if isinstance(runner, _Shown):
        tallies: list[_Progress] = []
        write_batches((f for p in runner.each(partitions) for f in last.frames(p, tallies)), draft)
        return add_up(tallies)
    # Workers write their parts beside the output, and one of them joins those.
    with whole_folder(draft.with_suffix(".parts"), keep=False) as folder:
        tally = runner.total(partial(last.write_part, folder), partitions)
        runner.total(partial(_join_parts, folder, draft), partitions[:1])
    return tally


def _join_parts(folder: Path, output: Path, _: Partition) -> None:
    parts = partitions_of(sorted(folder.glob("part-*.parquet")), ())
    write_batches((frame for part in parts for frame in part.batches(None)), output)
