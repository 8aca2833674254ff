"""The options that say where results go, and the writing and printing of them."""

import json as json_module
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Annotated, Any

import numpy as np
import polars as pl
from cyclopts import Parameter

from shrinkwise.cli.parts import AnyPart, part_in_words
from shrinkwise.cli.sections import OUTPUT, USUAL
from shrinkwise.cli.wording import as_options, with_worded_notes
from shrinkwise.core.atomic import whole_file
from shrinkwise.core.errors import InputError, tail_probability
from shrinkwise.core.text import printable
from shrinkwise.files.opening import STANDARD_STREAM
from shrinkwise.files.spreadsheet import formula_note, without_formulas
from shrinkwise.files.table import Table
from shrinkwise.files.write import (
    Format,
    check_destination,
    check_picture,
    write_batches,
    write_picture,
)
from shrinkwise.loss.figures import total_loss
from shrinkwise.report import plot
from shrinkwise.rows.inputs import unused_name
from shrinkwise.storage.saved import SavedPrior


@Parameter(name="*", group=OUTPUT)
@dataclass(frozen=True)
class Outputs:
    """Where results go.

    Attributes:
        output: Write the input's columns, then shrunk, sd, lower, upper and lfsr, to this CSV, TSV,
            Parquet, xlsx or JSON file, or as CSV to standard output (-).
        json: Print the summary as JSON.
        level: The level of all intervals.
        report: Write one self-contained HTML page.
        plot: Write four plots that suit the table to this PNG, PDF or SVG file.
        panel: Plot only this: forest, funnel, precision, loss, shrinkage, prior or intervals.
        save: Write the fitted prior as JSON, for shrinkwise apply.
        draws: Add this many columns of posterior draws to the output.
        verbatim: In CSV, write text such as =A1 as it came, though a spreadsheet would run it.
    """

    output: Annotated[
        Path | None, Parameter(name=["--output", "-o"], allow_leading_hyphen=True, group=USUAL)
    ] = None
    json: bool = False
    level: float = 0.95
    report: Annotated[Path | None, Parameter(group=USUAL)] = None
    plot: Path | None = None
    panel: str | None = None
    save: Path | None = None
    draws: int = 0
    verbatim: bool = False

    @property
    def stream(self) -> IO[str]:
        return sys.stderr if self.output == STANDARD_STREAM else sys.stdout

    def __post_init__(self) -> None:
        if self.output == Path("/dev/stdout"):
            object.__setattr__(self, "output", STANDARD_STREAM)

    @property
    def form(self) -> Format:
        return Format.of(self.output or STANDARD_STREAM)

    def guarded(self, frame: pl.DataFrame) -> tuple[pl.DataFrame, int]:
        """With no text that a spreadsheet would run, and the count of cells changed for that."""
        return without_formulas(frame) if self.form.is_text and not self.verbatim else (frame, 0)

    def check(self, *inputs: Path, streamed: bool = False) -> None:
        """Before any work is done."""
        tail_probability(self.level)
        output = None if self.output == STANDARD_STREAM else self.output
        paths = [path for path in (output, self.report, self.plot, self.save) if path]
        for path in paths:
            check_destination(path, *inputs, folder=streamed and path is output and not path.suffix)
        if output:
            Format.of(output)
        if len({path.resolve() for path in paths}) < len(paths):
            raise InputError("Two outputs have the same path. Give each its own.")
        if self.plot:
            check_picture(self.plot)
        elif self.panel:
            raise InputError("--panel chooses what --plot shows. Give that too.")
        if self.draws and not self.output:
            raise InputError("--draws adds columns to the output, so it needs -o.")

    def write(
        self,
        parts: list[AnyPart],
        table: Table | None,
        by: str | None,
        saved: SavedPrior | None,
        title: str,
        seed: int,
    ) -> list[AnyPart]:
        """Each file goes to a draft first, so that none appears unless all can be made.

        The parts come back with any note on the output.
        """
        if self.output:
            frame, changed = self.guarded(self.frame(parts, table, by, seed))
            parts = [
                parts[0].with_notes(formula_note(changed)),
                *parts[1:],
            ]
        with ExitStack() as drafts:
            if self.save and saved:
                saved.save(drafts.enter_context(whole_file(self.save)))
            self.draw(parts, by, title, drafts)
            if self.output and self.output != STANDARD_STREAM:
                write_batches(iter([frame]), self.output, self.form)
        if self.output == STANDARD_STREAM:  # Last, since its reader may stop early.
            write_batches(iter([frame]), self.output, self.form)
        return parts

    def draw(self, parts: list[AnyPart], by: str | None, title: str, drafts: ExitStack) -> None:
        if self.plot:
            if len(parts) > 1:
                raise InputError("--plot shows one table. With --by, use --report.")
            write_picture(
                plot(parts[0].fit, self.panel, self.level, names=parts[0].names),
                drafts.enter_context(whole_file(self.plot)),
            )
        if self.report:
            from shrinkwise.report.page import Section, write_page

            sections = [Section(p.fit, _heading(by, p), p.names, p.answers) for p in parts]
            page = drafts.enter_context(whole_file(self.report))
            write_page(sections, page, title, self.level, as_options)

    def frame(
        self, parts: list[AnyPart], table: Table | None, by: str | None, seed: int
    ) -> pl.DataFrame:
        status = any(part.fit.marks for part in parts)
        typed, sheet = not self.form.is_text, self.form.kind == "xlsx"
        given = pl.DataFrame() if table is None else table.for_output(typed=typed, sheet=sheet)
        frames = []
        for part in parts:
            units = part.units
            base = units if units is not None else given if len(parts) == 1 else given[part.rows]
            if units is not None and by:
                base = base.insert_column(
                    0, pl.lit(part.level, pl.String).alias(unused_name(by, base.columns))
                )
            added = part.fit.to_columns(self.level, status=status) | part.answers.columns
            if self.draws:
                added |= draw_columns(part.fit.draws(self.draws, rng=seed))
            frames.append(with_added(base, added))
        if len(parts) == 1 or units is not None:
            return pl.concat(frames)
        return pl.concat(frames, how="diagonal")[
            np.argsort(np.concatenate([part.rows for part in parts]))
        ]

    def show(self, parts: list[AnyPart], by: str | None) -> None:
        if not self.json:
            print("\n\n".join(self._text(part, by) for part in parts), file=self.stream)
            return
        tables = [part.summary.to_dict(self.level) | part.answers.figures for part in parts]
        summary: dict[str, Any] = tables[0]
        if by:
            loss = total_loss([part.summary.loss for part in parts]).to_dict(self.level)
            named = [{"by": part.level} | table for part, table in zip(parts, tables, strict=True)]
            summary = {
                "rows": sum(part.summary.rows for part in parts),
                "loss": loss,
                "tables": named,
            }
        self.show_json(summary)

    def show_json(self, content: Any) -> None:
        # Read back once, to turn NaN, which JSON lacks, into null.
        cleaned = json_module.loads(json_module.dumps(content), parse_constant=lambda _: None)
        print(json_module.dumps(with_worded_notes(cleaned), indent=2), file=self.stream)

    def _text(self, part: AnyPart, by: str | None) -> str:
        return printable(f"{_heading(by, part)}: " * bool(by) + part_in_words(part, self.level))


def draw_columns(draws: np.ndarray) -> dict[str, np.ndarray]:
    return {f"draw_{k + 1}": row for k, row in enumerate(draws)}


def with_added(frame: pl.DataFrame, added: dict[str, np.ndarray]) -> pl.DataFrame:
    names = [unused_name(name, frame.columns) for name in added]
    return frame.hstack(
        [pl.Series(n, v, nan_to_null=True) for n, v in zip(names, added.values(), strict=True)]
    )


def _heading(by: str | None, part: AnyPart) -> str:
    return f"{by} = {'(blank)' if part.level is None else part.level}" if by else ""
