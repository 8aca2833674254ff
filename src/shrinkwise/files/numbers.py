"""Numbers as people type them: decimal commas, thousands separators, percent signs and blanks."""

from typing import Literal

import polars as pl

from shrinkwise.core.errors import InputError
from shrinkwise.rows.columns import refuse_rows

Mark = Literal["point", "comma"]
BLANKS = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", ".", "-", "–", "—"]
_SIGNS: dict[Mark, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}
_NUMBER = r"^[+-]?([1-9]\d{{0,2}}([{group} '’]\d{{3}})+|\d*)([{decimal}]\d*)?(e[+-]?\d+)?%?$"


def _tidy(column: pl.Series) -> pl.Series:
    text = column.str.replace_all(r"\s", " ").str.strip_chars().str.to_lowercase()
    text = text.set(text.is_in(BLANKS).fill_null(True), None)
    text = text.str.replace_many(["−", "–", " %", "∞"], ["-", "-", "%", "inf"])
    return text.str.replace(r"^([+-]?)[$€£] ?| ?[$€£]$", "$1").str.replace(r"^\((.+)\)$", "-$1")


def _reads_as(text: pl.Series, mark: Mark) -> pl.Series:
    decimal, group = _SIGNS[mark]
    return text.str.contains(_NUMBER.format(decimal=decimal, group=group)).fill_null(False)


def marks_seen(column: pl.Series) -> set[Mark]:
    """The decimal marks that some cell can only be read with."""
    text = _tidy(column)
    point, comma = _reads_as(text, "point"), _reads_as(text, "comma")
    found: dict[Mark, bool] = {"point": (point & ~comma).any(), "comma": (comma & ~point).any()}
    return {mark for mark, seen in found.items() if seen}


def looks_numeric(column: pl.Series) -> bool:
    """Most cells that are not blank are numbers. The rest are then mistakes, not categories."""
    text = _tidy(column.head(1000)).drop_nulls()
    return 2 * (_reads_as(text, "point") | _reads_as(text, "comma")).sum() > len(text)


def has_percent(column: pl.Series) -> bool:
    return column.dtype == pl.String and column.head(1000).str.contains("%", literal=True).any()


def plain_numbers(column: pl.Series) -> pl.Series | None:
    """The column as floats if each cell is empty or is written as a program would write it."""
    numbers = column.cast(pl.Float64, strict=False)
    return numbers if numbers.null_count() == column.null_count() else None


def parse_numbers(column: pl.Series, mark: Mark | None) -> pl.Series:
    """`mark` is the decimal mark of the rest of the file, if that shows one."""
    if mark != "comma" and (numbers := plain_numbers(column)) is not None:
        return numbers
    text = _tidy(column)
    mark = _settle(column, text, mark)
    decimal, group = _SIGNS[mark]
    percent = text.str.ends_with("%").fill_null(False)
    digits = text.str.replace_all(f"[{group} '’%]", "").str.replace(decimal, ".", literal=True)
    # An exponent moves the point without the rounding that dividing by 100 would bring.
    numbers = (digits + percent.replace_strict({True: "e-2", False: ""})).cast(
        pl.Float64, strict=False
    )
    readable = _reads_as(text, mark) | text.str.contains("^[+-]?inf(inity)?$")
    bad = (text.is_not_null() & (numbers.is_null() | ~readable)).fill_null(False)
    refuse_rows(bad.to_numpy(), column, column.name, "is not a number", "Correct or blank it.")
    bare = (percent.any() & ~percent & (numbers != 0) & numbers.is_finite()).fill_null(False)
    refuse_rows(bare.to_numpy(), column, column.name, "lacks its % sign", "Write all rows alike.")
    return numbers.alias(column.name)


def _settle(column: pl.Series, text: pl.Series, elsewhere: Mark | None) -> Mark:
    own = marks_seen(column)
    if len(own) == 2:
        commas = (_reads_as(text, "comma") & ~_reads_as(text, "point")).to_numpy()
        refuse_rows(
            commas, column, column.name, "mixes in a decimal comma", "Write all rows alike."
        )
    if own or elsewhere:
        return own.pop() if own else elsewhere or "point"
    unclear = column.filter(text.str.contains(",", literal=True) & _reads_as(text, "point"))
    if len(unclear):
        raise InputError(
            f"In column {column.name!r}, {unclear[0]!r} is ambiguous: its comma may mark thousands "
            "or decimals. Say which is the decimal mark, with --decimal point or --decimal comma."
        )
    return "point"
