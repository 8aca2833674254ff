"""Read CSV, TSV, gzip, Parquet, xlsx or standard input, leaving every cell as it was written."""

import csv
import gzip
import io
import sys
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import polars as pl

from shrinkwise.core.errors import InputError
from shrinkwise.files.table import folded

STANDARD_STREAM = Path("-")
HEAD_BYTES = 1 << 20  # Also the longest that the header and the lines above it may be.
HEAD_ROWS = 60
MOST_COLUMNS = 20_000
MOST_UNPACKED_BYTES = 2 << 30
PARQUET, GZIP, ZIP = b"PAR1", b"\x1f\x8b", b"PK\x03\x04"
READ_ERRORS = (pl.exceptions.PolarsError, csv.Error, OSError, EOFError, zlib.error, UnicodeError)


def read_frame(path: Path, wanted: Sequence[str], sheet: str | None = None) -> pl.DataFrame:
    """`wanted` are column names that help to tell the header from the lines above it."""
    try:
        data = sys.stdin.buffer.read() if path == STANDARD_STREAM else path.read_bytes()
        if data.startswith(GZIP):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MOST_UNPACKED_BYTES + 1)
            if len(data) > MOST_UNPACKED_BYTES:
                raise InputError(f"{str(path)!r} unpacks to over 2 GiB. Unpack it first.")
        if data.startswith(PARQUET):
            return pl.read_parquet(data)
        if data.startswith(ZIP):
            from shrinkwise.files.workbook import read_sheet

            rows = read_sheet(data, wanted, sheet)
            header = find_header(rows[:HEAD_ROWS], wanted)
            names = column_names(rows[header])
            frame = pl.DataFrame(rows[header + 1 :], dict.fromkeys(names, pl.String), orient="row")
            return without_empty(frame.with_columns(pl.all().replace("", None)))
        text = data.decode(encoding_of(data))
        layout = Layout.of(text[:HEAD_BYTES], wanted)
        return without_empty(layout.parse(text.encode()))
    except READ_ERRORS as error:
        raise unreadable(path, error) from error


def unreadable(path: Path, error: Exception) -> InputError:
    cause = getattr(error, "strerror", None) or str(error).strip().splitlines()[0]
    if isinstance(error, UnicodeError):
        cause = "it is not text in one encoding, nor Parquet or xlsx"
    elif "more fields" in cause:
        cause = "a row has more cells than the header; quote any cell that holds the separator"
    return InputError(f"Cannot read {str(path)!r}: {cause.rstrip('.')}. Check the file.")


def encoding_of(data: bytes) -> str:
    import chardet

    return chardet.detect(data, max_bytes=len(data) + 1)["encoding"] or "utf-8"


@dataclass(frozen=True)
class Layout:
    """Where a text file's table begins, and how its cells are parted."""

    separator: str
    line_end: str
    lines_before_rows: int
    names: list[str]

    @classmethod
    def of(cls, head: str, wanted: Sequence[str]) -> "Layout":
        lines = list(islice(io.StringIO(head.lstrip("\ufeff"), newline=""), 4 * HEAD_ROWS))
        if not "".join(lines).strip():
            raise InputError("The file is empty. It needs a header and some rows.")
        if len(lines) < 2 and len(head) >= HEAD_BYTES // 4:
            raise InputError(
                f"The first line is over {HEAD_BYTES // 4:,} characters. Is it a table?"
            )
        separator = _separator(lines, wanted)
        reader = csv.reader(lines, delimiter=separator)
        rows, ends = zip(
            *((row, reader.line_num) for row in islice(reader, HEAD_ROWS)), strict=True
        )
        header = find_header(rows, wanted)
        line_end = "\r" if lines[0].endswith("\r") else "\n"
        # Rows often end in a separator that the header lacks.
        extra = max(
            len(row) for row in rows[header:] if not "".join(row[len(rows[header]) :]).strip()
        )
        names = column_names([*rows[header], *[""] * (extra - len(rows[header]))])
        return cls(separator, line_end, ends[header], names)

    def parse(self, source: bytes) -> pl.DataFrame:
        return pl.read_csv(
            source,
            has_header=False,
            separator=self.separator,
            eol_char=self.line_end,
            skip_lines=self.lines_before_rows,
            schema=dict.fromkeys(self.names, pl.String),
            missing_columns="insert",
            raise_if_empty=False,
        )


def _separator(lines: list[str], wanted: Sequence[str]) -> str:
    """The one that reveals a wanted column. Only if none does is the costly sniffer needed."""
    for separator in ",;\t|":
        rows = list(islice(csv.reader(lines, delimiter=separator), HEAD_ROWS))
        if any(len(row) > 1 and matches(row, wanted) for row in rows):
            return separator
    if any(matches([line.strip('"\r\n')], wanted) for line in lines):
        return "\t"  # One column, whose cells may hold a decimal comma.
    import clevercsv

    dialect = clevercsv.Sniffer().detect("".join(lines[-20:])[-20_000:], delimiters=list(",;\t|"))
    return (dialect and dialect.delimiter) or ","


def matches(row: Sequence[str], wanted: Sequence[str]) -> int:
    return len({folded(cell) for cell in row} & {folded(name) for name in wanted})


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> int:
    """The first row with the most wanted names and, among those, the most cells."""
    scores = [(matches(row, wanted), sum(bool(cell.strip()) for cell in row)) for row in rows]
    return scores.index(max(scores))


def column_names(header: Sequence[str]) -> list[str]:
    if len(header) > MOST_COLUMNS:
        raise InputError(f"The file has {len(header):,} columns; the limit is {MOST_COLUMNS:,}.")
    repeated = [name for name, count in Counter(header).items() if count > 1 and name.strip()]
    if repeated:
        raise InputError(f"Two columns have the same name, {repeated[0]!r}. Rename one of them.")
    return [name if name.strip() or k == 0 else f"unnamed {k + 1}" for k, name in enumerate(header)]


def without_empty(frame: pl.DataFrame, columns_too: bool = True) -> pl.DataFrame:
    """Without the rows, and the unnamed columns, that hold nothing."""
    if not len(frame):
        return frame
    unnamed = [
        name for name in frame.columns if columns_too and (not name or name.startswith("unnamed "))
    ]
    frame = frame.drop([name for name in unnamed if not frame[name].str.contains(r"\S").any()])
    if frame[:, 0].str.contains(r"\S").fill_null(False).all():
        return frame
    return frame.filter(pl.any_horizontal(pl.all().str.contains(r"\S").fill_null(False)))
