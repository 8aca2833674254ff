"""Tables for a terminal. Users' text is never read as markup or as control codes."""

import math
from collections.abc import Mapping, Sequence
from typing import IO, Any

import numpy as np
import polars as pl
from rich.console import Console
from rich.table import Table
from rich.text import Text

from shrinkwise.result import Fit

SHOW_ALL_ROWS = 20
LEADING_ROWS = 10


def printable(text: Any) -> str:
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


def print_table(columns: Mapping[str, Sequence[str]], file: IO[str], labels: int = 1) -> None:
    """The first `labels` columns are text; the rest are numbers, which are never cut short."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    for position, name in enumerate(columns):
        justify: Any = "left" if position < labels else "right"
        table.add_column(Text(printable(name)), justify=justify, no_wrap=True, max_width=32)
    for row in zip(*columns.values(), strict=True):
        table.add_row(*(Text(printable(cell).replace("\n", " ")) for cell in row))
    Console(file=file, width=400, highlight=False).print(table)


def print_leading_rows(fit: Fit, labels: pl.DataFrame, level: float, file: IO[str]) -> None:
    """A small table whole; of a larger one, the rows with the highest shrunk values."""
    rows = np.arange(len(fit))
    if len(fit) > SHOW_ALL_ROWS:
        rows = np.argsort(np.where(fit.missing, np.inf, -fit.estimate), kind="stable")[
            :LEADING_ROWS
        ]
        print(f"The {LEADING_ROWS} highest after shrinking:", file=file)
    lower, upper = fit.interval(level, rows=rows)
    numbers = {"raw": fit.columns.x[rows], "se": fit.columns.se[rows], "shrunk": fit.estimate[rows]}
    numbers |= {"sd": fit.sd[rows], "lower": lower, "upper": upper}
    text = {
        f"{column.name} ": ["" if value is None else str(value) for value in column.gather(rows)]
        for column in labels
    } or {"row": [str(row + 1) for row in rows]}
    spec = _number_format(fit.sd[rows])
    cells = {k: ["" if np.isnan(v) else format(v, spec) for v in vs] for k, vs in numbers.items()}
    print_table(text | cells, file, labels=len(text))


def _number_format(sd: np.ndarray) -> str:
    """Enough digits to show a typical sd to two figures."""
    positive = sd[sd > 0]
    decimals = 1 - math.floor(math.log10(np.median(positive))) if len(positive) else math.inf
    return f".{max(decimals, 0)}f" if -8 <= decimals <= 8 else ".6g"
