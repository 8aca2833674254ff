"""A file's columns. Those of a text file stay text until they are asked for as numbers."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

import polars as pl

from shrinkwise.core.errors import InputError
from shrinkwise.files.numbers import Mark, has_percent, looks_numeric, marks_seen, parse_numbers

_TOTAL = r"(?i)^\W*((grand|sub)[ -]?)?(totals?|sum|summe|gesamt|average|mean)( \(.*\))?\W*$"


def folded(name: str) -> str:
    """A column name without its letter case and spacing."""
    return " ".join(name.replace("_", " ").split()).casefold()


@dataclass(frozen=True)
class Table:
    frame: pl.DataFrame
    decimal: Mark | None = None
    #: The text columns that were read as numbers.
    parsed: dict[str, pl.Series] = field(default_factory=dict)

    def find(self, name: str) -> str | None:
        if name in self.frame.columns:
            return name
        found = [column for column in self.frame.columns if folded(column) == folded(name)]
        if len(found) > 1:
            raise InputError(f"Columns {found} all match {name!r}. Name one exactly.")
        return found[0] if found else None

    def column(self, name: str) -> pl.Series:
        found = self.find(name)
        if found is None:
            raise InputError(f"There is no column {name!r}. The columns are {self.frame.columns}.")
        return self.frame[found]

    @cached_property
    def mark(self) -> Mark | None:
        """The decimal mark that the first rows of the numeric columns agree on."""
        if self.decimal:
            return self.decimal
        columns = [column for column in self.frame.head(200) if column.dtype == pl.String]
        if not any(column.str.contains(r"\d,\d").any() for column in columns):
            return None
        seen = {mark for column in columns if looks_numeric(column) for mark in marks_seen(column)}
        return seen.pop() if len(seen) == 1 else None

    def numbers(self, name: str) -> pl.Series:
        column = self.column(name)
        if column.dtype != pl.String:
            return column
        if column.name not in self.parsed:
            self.parsed[column.name] = parse_numbers(column, self.mark)
        return self.parsed[column.name]

    def labels(self, name: str) -> pl.Series:
        column = self.column(name)
        return column.str.strip_chars() if column.dtype == pl.String else column

    def numbers_or_labels(self, name: str) -> pl.Series:
        column = self.column(name)
        return (
            self.labels(name)
            if column.dtype == pl.String and not looks_numeric(column)
            else self.numbers(name)
        )

    def require_one_scale(self, names: list[str]) -> None:
        percent = {name: has_percent(self.column(name)) for name in names if self.find(name)}
        if len(set(percent.values())) > 1:
            marked, bare = (
                next(n for n in percent if percent[n] == kind) for kind in (True, False)
            )
            raise InputError(
                f"Column {marked!r} has % signs and {bare!r} has none, so their scale is "
                "ambiguous. Write both with the sign, or both without."
            )

    def refuse_totals(self, measured: str) -> None:
        """A last row that is named as a total, or has no name and is the sum of the others."""
        text = [column for column in self.frame if column.dtype == pl.String]
        for column in text:
            named = column.str.contains(_TOTAL).fill_null(False)
            subtotal = column.filter(named).str.contains("(?i)grand|sub").any()
            if len(column) > 2 and (subtotal or (named.tail(3).any() and named.sum() == 1)):
                self._totals_error(int(named.arg_true()[0]), repr(column.filter(named)[0]))
        values = self.numbers(measured)
        unnamed = len(values) > 3 and values.dtype.is_numeric() and self.frame[-1, 0] is None
        if unnamed and values[-1] and math.isclose(values[-1], values[:-1].sum(), rel_tol=1e-4):
            self._totals_error(len(values) - 1, "the sum of the rows above")

    @staticmethod
    def _totals_error(row: int, why: str) -> None:
        raise InputError(
            f"Row {row + 1} looks like a totals row ({why}). Delete it, or pass --keep-totals "
            "if it is a row like the others."
        )

    def names(self, besides: str | None = None) -> pl.DataFrame:
        """Columns that name the rows: the first, one with words, and an id if those repeat."""
        others = [c for c in self.frame.head(100) if c.name not in (*self.parsed, besides)]
        words = [c for c in others if c.dtype == pl.String and not looks_numeric(c) and c.count()]
        named = words and words[0].n_unique() > len(words[0]) / 2
        first = [
            c for c in others[:1] if not (named or c.dtype.is_float() or (words and c is words[0]))
        ]
        chosen = [*first, *words][:2]
        if chosen and pl.DataFrame(chosen).is_duplicated().any():
            ids = (
                c
                for c in others
                if (c.dtype.is_integer() or c.dtype == pl.String) and c.is_unique().all()
            )
            whole = (c for c in ids if not c.cast(pl.String).str.contains(r"\d[.,]\d").any())
            chosen += list(islice(whole, 1))
        return pl.DataFrame([self.frame[column.name] for column in chosen])

    def for_output(self, typed: bool) -> pl.DataFrame:
        """As it came, but for the columns read as numbers where text would not serve."""
        plain = self.mark != "comma" and not typed
        return self.frame.with_columns(
            numbers
            for name, numbers in self.parsed.items()
            if not plain or self.frame[name].str.contains(r"[^\x21-\x7e]|[,%'$(]").any()
        )
