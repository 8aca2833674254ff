"""`shrink` and `apply` on files that are never all in memory, here or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl

from shrinkwise.atomic import whole_file, whole_folder
from shrinkwise.cli.outputs import Outputs, Part, with_added
from shrinkwise.cli.progress import busy, counted
from shrinkwise.cli.questions import Answers, Questions
from shrinkwise.cli.source import Source
from shrinkwise.errors import InputError
from shrinkwise.files.partitions import partitions_of
from shrinkwise.files.read import STANDARD_STREAM
from shrinkwise.files.table import Table
from shrinkwise.files.write import write_batches
from shrinkwise.fitted import Fitted
from shrinkwise.loss.table import LossSums
from shrinkwise.posteriors import Plain
from shrinkwise.report.rows import highest_rows
from shrinkwise.result import Fit
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.design import Covariates
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.reading import read_columns
from shrinkwise.rows.stream import DaskRunner, Partition, Runner, Stream, add_up

T = TypeVar("T")
SHOWN_ROWS = 20
_STREAMABLE = {
    "estimate",
    "se",
    "variance",
    "lower",
    "upper",
    "ci_level",
    "size",
    "weights",
    "decimal",
    "keep_totals",
}


def obstacles(source: Source, questions: Questions, outputs: Outputs) -> list[str]:
    """The options given that need all rows at once."""
    asked = [
        name for name, value in vars(questions).items() if value and name not in ("above", "seed")
    ]
    made = [name for name in ("report", "plot", "draws") if getattr(outputs, name)]
    workbook = (
        ["output FILE.xlsx"] if outputs.output and outputs.output.suffix.lower() == ".xlsx" else []
    )
    return [
        f"--{name.replace('_', '-')}"
        for name in (*sorted(source.given().keys() - _STREAMABLE), *asked, *made, *workbook)
    ]


@dataclass(frozen=True)
class _Reader:
    source: Source

    def __call__(self, frame: pl.DataFrame) -> Columns:
        return self.with_table(frame)[1]

    def with_table(self, frame: pl.DataFrame) -> tuple[Table, Columns]:
        table, inputs = self.source.table(frame), Inputs()
        arguments = self.source.arguments(table)
        del arguments["covariates"], arguments["categories"]
        columns = read_columns(inputs, **arguments)
        columns.check(inputs.names)
        return table, replace(columns, position=None)


@dataclass(frozen=True)
class _Tally:
    """The loss so far, and the highest rows so far with their names."""

    sums: LossSums
    columns: Columns
    estimate: np.ndarray
    names: pl.DataFrame

    def __add__(self, other: "_Tally") -> "_Tally":
        names = pl.concat([self.names, other.names], how="diagonal_relaxed")
        columns = Columns.join([self.columns, other.columns])
        return _Tally(
            self.sums + other.sums, columns, np.append(self.estimate, other.estimate), names
        ).highest()

    def highest(self) -> "_Tally":
        if len(self.estimate) <= SHOWN_ROWS:
            return self
        rows = np.sort(highest_rows(self.estimate, self.columns.missing, SHOWN_ROWS))
        names = self.names[rows] if self.names.width else self.names
        return _Tally(self.sums, self.columns.take(rows), self.estimate[rows], names)


@dataclass(frozen=True)
class _Pass:
    """The last pass. `schema` is the first batch's, which every other must match."""

    reader: _Reader
    fitted: Fitted
    level: float
    above: float | None
    typed: bool
    schema: pl.Schema | None = None

    def batch(self, writing: bool, frame: pl.DataFrame) -> tuple[_Tally, pl.DataFrame]:
        table, columns = self.reader.with_table(frame)
        scored = self.fitted.score(columns)
        tally = _Tally(scored.sums, columns, scored.estimate, table.names()).highest()
        if not writing:
            return tally, frame
        added = self.fitted.added(columns, scored, self.level)
        if self.above is not None:
            added["p_above"] = (
                1 - Plain(self.fitted.model, columns).tails(self.above, np.arange(len(columns)))[0]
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

    def tally(self, partition: Partition) -> _Tally | None:
        return add_up(tally for tally, _ in partition.read(partial(self.batch, False), None))

    def frames(self, partition: Partition, tallies: list[_Tally]) -> Iterator[pl.DataFrame]:
        for tally, frame in partition.read(partial(self.batch, True), None):
            tallies[:] = [tallies[0] + tally if tallies else tally]
            yield frame

    def write_part(self, folder: Path, partition: Partition) -> _Tally | None:
        tallies: list[_Tally] = []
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
    reader, output = _Reader(source), outputs.output
    partitions = [replace(p, number=k) for k, p in enumerate(partitions_of(files, source.wanted))]
    if scheduler and output == STANDARD_STREAM:
        raise InputError("A cluster writes to a path that its workers share, not to -o -.")
    with _runner(scheduler) as runner, ExitStack() as drafts:
        rows = Stream(partitions, reader, source.wanted, runner)
        fitted = Fitted.of(rows, options["method"], options.get("center"))
        prior = drafts.enter_context(whole_file(outputs.save)) if outputs.save else None
        typed = (
            output is not None
            and output.suffix.lower() in ("", ".parquet")
            and output != STANDARD_STREAM
        )
        last = _Pass(reader, fitted, outputs.level, above, typed)
        if output is None:
            tally = runner.total(last.tally, partitions)
        else:
            fitted.model.prepare(outputs.level, above)
            tally = _write(last, partitions, runner, output, drafts)
        assert tally is not None
        scored, summary = fitted.score(tally.columns), fitted.summary(tally.sums)
        shown = (
            Plain(fitted.model, tally.columns),
            fitted.model,
            tally.columns,
            Covariates({}, None),
            Inputs(),
        )
        fit = Fit(scored.estimate, scored.sd, summary, *shown)
        if prior is not None:
            replace(fit.saved, options=source.lasting()).save(prior)
    outputs.show([Part(None, fit, np.arange(len(fit)), tally.names, Answers())], None)


def _write(
    last: _Pass, partitions: list[Partition], runner: Runner, output: Path, drafts: ExitStack
) -> _Tally | None:
    """To one file, or to a folder of Parquet parts if the name has no ending."""
    quiet = Runner() if isinstance(runner, _Shown) else runner
    schemas = (quiet.total(last.first_schema, [partition]) for partition in partitions)
    last = replace(last, schema=next(schema for schema in schemas if schema)[0])
    if last.typed and not output.suffix:
        folder = drafts.enter_context(whole_folder(output))
        return runner.total(partial(last.write_part, folder), partitions)
    draft = output if output == STANDARD_STREAM else drafts.enter_context(whole_file(output))
    if isinstance(runner, _Shown):
        tallies: list[_Tally] = []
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
