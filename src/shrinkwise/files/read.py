"""Read a table so that the columns which pass through are not changed."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from shrinkwise.errors import InputError
from shrinkwise.rows.columns import refuse_rows

BLANKS = ["", "na", "n/a", "#n/a", "nan", "null"]


@dataclass(frozen=True)
class Table:
    """A file's columns. Those of a text file stay text until they are asked for as numbers."""

    frame: pl.DataFrame

    def find(self, name: str) -> str | None:
        """The column called `name`, whatever its letter case or surrounding spaces."""
        if name in self.frame.columns:
            return name
        found = [c for c in self.frame.columns if c.strip().casefold() == name.strip().casefold()]
        if len(found) > 1:
            raise InputError(f"Columns {found} all match {name!r}. Name one exactly.")
        return found[0] if found else None

    def column(self, name: str) -> pl.Series:
        found = self.find(name)
        if found is None:
            raise InputError(f"There is no column {name!r}. The columns are {self.frame.columns}.")
        return self.frame[found]

    def numbers(self, name: str) -> pl.Series:
        column = self.column(name)
        if column.dtype != pl.String:
            return column
        text = column.str.strip_chars()
        numbers = text.cast(pl.Float64, strict=False)
        bad = numbers.is_null() & ~text.str.to_lowercase().is_in(BLANKS).fill_null(True)
        refuse_rows(bad.to_numpy(), column, column.name, "is not a number", "Correct or blank it.")
        return numbers

    def labels(self, besides: list[str]) -> pl.DataFrame:
        """Up to two columns that name the rows: those with words, or else the first."""
        others = [column for column in self.frame.head(100) if column.name not in besides]
        words = [c for c in others if c.dtype == pl.String and c.str.contains(r"\p{L}{2}").any()]
        names = [column.name for column in words[:2] or others[:1]]
        return pl.DataFrame([self.frame[name] for name in names])


def read_table(path: Path) -> Table:
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}. Check the path.")
    try:
        if path.suffix.lower() == ".parquet":
            return Table(pl.read_parquet(path, glob=False))
        return Table(pl.read_csv(path, infer_schema=False, glob=False))
    except pl.exceptions.PolarsError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"Cannot read {str(path)!r}: {cause}. Save it as CSV.") from error
