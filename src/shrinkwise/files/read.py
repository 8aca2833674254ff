"""`read` and `scan`: a table as the command line reads it, in a polars frame."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from shrinkwise.core.errors import InputError, ReadingWarning
from shrinkwise.files.convention import Convention, Preferences
from shrinkwise.files.folders import Files
from shrinkwise.files.header import is_number
from shrinkwise.files.kinds import MIXED, NUMBER, TEXT, as_text, typed
from shrinkwise.files.numbers import Mark
from shrinkwise.files.opening import checked_encoding
from shrinkwise.files.partitions import Hints
from shrinkwise.files.survey import Uses
from shrinkwise.files.table import Table
from shrinkwise.files.totals import Choice
from shrinkwise.rows.known import KNOWN_NAMES, recognise
from shrinkwise.rows.names import folded, inside_log, source_column
from shrinkwise.rows.runners import Runner

MOST_SUMMED = 40  # Columns in which totals are checked, when none is named.


def read(
    path: str | PathLike[str],
    *,
    numbers: Sequence[str] | str = (),
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: Mark | None = None,
    missing: Sequence[Any] | str = (),
    totals: Choice = None,
) -> pl.DataFrame:
    """Read a table as people save it. A `ReadingWarning` tells of all that was left out or assumed.

    Args:
        path: A text, Parquet or Excel file, packed or not; a folder; or a pattern.
        numbers: The columns that must be numbers. They alone decide the decimal mark, and any cell
            of theirs with no digit is a blank. By default, the estimates and errors if their names
            are known. Other columns get a type only where nothing is lost.
        sheet: The sheet of a workbook.
        encoding: The code page, if it is not UTF-8, UTF-16 or Windows-1252.
        decimal: "point" or "comma", where the file leaves it unclear.
        missing: More spellings of a blank, such as "<5" or -999.
        totals: "keep" or "drop". By default totals that add up are left out, and others refused.
    """
    files, uses, given = _opened(path, numbers, sheet, encoding, decimal, missing, totals)
    table = Table.whole(files, uses, given)
    _tell(table.convention)
    return _with_types(table.convention, table.frame)


def scan(
    path: str | PathLike[str],
    *,
    numbers: Sequence[str] | str = (),
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: Mark | None = None,
    missing: Sequence[Any] | str = (),
    totals: Choice = None,
) -> pl.LazyFrame:
    """The frame of `read`, but lazy. It takes one pass now, to decide how the table is read."""
    from polars.io.plugins import register_io_source

    files, uses, given = _opened(path, numbers, sheet, encoding, decimal, missing, totals)
    convention = Convention.of(files, uses, given, lambda each: Runner().sum(each, files.segments))
    _tell(convention)
    schema = _with_types(convention, pl.DataFrame(schema=convention.schema)).schema
    return register_io_source(partial(_frames, files, convention), schema=schema)


def opened(
    path: Path,
    names: Sequence[str],
    sheet: str | None,
    encoding: str | None,
    missing: Sequence[Any],
) -> tuple[Files, tuple[str, ...]]:
    """The files, whose header has some of `names`, and the spellings of a blank, folded."""
    spellings = tuple(str(spelling).strip().lower() for spelling in missing)
    names = [*KNOWN_NAMES, *names, *filter(None, map(inside_log, names))]
    wanted = frozenset(folded(name) for name in names if not is_number(name))
    return Files.at(path, Hints(wanted, sheet, checked_encoding(encoding), spellings)), spellings


def _opened(
    path: Any, numbers: Any, sheet: Any, encoding: Any, decimal: Any, missing: Any, totals: Any
) -> tuple[Files, Uses, Preferences]:
    if decimal not in (None, "point", "comma") or totals not in (None, "keep", "drop"):
        raise InputError("decimal must be 'point' or 'comma', and totals 'keep' or 'drop'.")
    numbers, missing = (
        [each] if isinstance(each, str | int) else each for each in (numbers, missing)
    )
    files, missing = opened(Path(path), numbers, sheet, encoding, missing)
    if found := None if numbers else recognise(files.columns, None, set()):
        numbers = list(found.roles.values())
    used = tuple(source_column(name, files.columns)[0] for name in numbers)
    from_text = files.from_text
    guessed = tuple(
        name
        for name, types in files.types.items()
        if name not in used and (name in from_text or MIXED in types or len(types) > 1)
    )
    plain = [n for n, types in files.types.items() if n in guessed or types[0].is_numeric()]
    summed = used[:1] if found else used or tuple(plain[:MOST_SUMMED])
    return files, Uses(used, guessed=guessed, summed=summed), Preferences(decimal, missing, totals)


def _tell(convention: Convention) -> None:
    for sentence in convention.said:
        warnings.warn(sentence, ReadingWarning, stacklevel=3)


def _with_types(convention: Convention, frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame({column.name: _with_type(convention, column) for column in frame})


def _with_type(convention: Convention, column: pl.Series) -> pl.Series:
    guess, notation = (
        convention.survey.guesses.get(column.name),
        convention.notations.get(column.name),
    )
    if column.dtype not in (pl.String, MIXED):
        return notation.read(column) if notation else column
    if notation is None:
        kind = guess.kind if guess else TEXT
        return typed(as_text(column), TEXT if kind == NUMBER else kind)
    numbers = replace(notation, percent=notation.percent and guess is None).read(column)
    if guess and guess.whole:
        # From the text where possible, since a float rounds ids above 2⁵³.
        exact = as_text(column).cast(pl.Int64, strict=False).set(numbers.is_null(), None)
        return exact.fill_null(numbers.cast(pl.Int64, strict=False))
    return numbers


def _frames(
    files: Files,
    convention: Convention,
    names: list[str] | None,
    predicate: pl.Expr | None,
    rows: int | None,
    _batch_size: int | None,
) -> Iterator[pl.DataFrame]:
    left = convention.survey.rows if rows is None else rows
    for segment in files.segments:
        for cells in convention.frames(segment, names or None):
            frame = _with_types(convention, cells).head(left)
            left -= len(frame)
            frame = frame if predicate is None else frame.filter(predicate)
            yield frame[names] if names else frame
            if left <= 0:
                return
