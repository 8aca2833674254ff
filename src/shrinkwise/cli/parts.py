"""A fitted table as the command line prints and writes it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from shrinkwise.cli.wording import as_options
from shrinkwise.core.arrays import Indices
from shrinkwise.core.text import paragraphs, text_table
from shrinkwise.report.listing import Answers, leading_rows, rows_listed
from shrinkwise.results.fit import Fit
from shrinkwise.results.several.overview import Overview
from shrinkwise.results.summary import Summary


@dataclass(frozen=True)
class Part:
    """`level` is its value of --by; `rows` are its places in the file."""

    level: str | None
    fit: Fit
    rows: Indices
    names: pl.DataFrame
    answers: Answers
    #: What is printed of it, if that has been written already.
    words: str = ""

    @property
    def summary(self) -> Summary:
        return self.fit.summary

    @property
    def units(self) -> pl.DataFrame | None:
        """The rows of the result, if they are not those of the file."""
        return None if self.fit.inputs.frame is None else self.fit.inputs.frame.to_native()

    def with_notes(self, notes: list[str]) -> "Part":
        return replace(self, fit=self.fit.with_notes(notes), words="") if notes else self

    def listing(self, level: float) -> list[str]:
        fit, (rows, caption) = self.fit, leading_rows(self.fit, 20, 10)
        shown = rows_listed(fit, self.names, self.answers, rows, level)
        return ["", *([f"{caption}:"] if caption else []), text_table(shown.columns, shown.labels)]


@dataclass(frozen=True)
class JointPart:
    """Of several outcomes. Of a streamed table, the `fit` has its summary alone."""

    level: str | None
    summary: Overview
    fit: Any = None
    rows: Indices = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    answers: Answers = field(default_factory=Answers)
    names = units = words = None

    def with_notes(self, notes: list[str]) -> "JointPart":
        return replace(self, summary=replace(self.summary, notes=(*self.summary.notes, *notes)))

    def listing(self, level: float) -> list[str]:
        return []


AnyPart = Part | JointPart


def part_in_words(part: AnyPart, level: float) -> str:
    if part.words:
        return part.words
    asked = ["What you asked", *paragraphs(part.answers.sentences)] * bool(part.answers.sentences)
    tables = [f"\n{table.text()}" for table in part.answers.tables]
    return "\n".join([part.summary.text(level, as_options), *asked, *tables, *part.listing(level)])
