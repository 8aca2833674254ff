"""xlsx in and out."""

import io
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook

from shrinkwise.core.errors import InputError
from shrinkwise.files.read import HEAD_ROWS, matches

MOST_UNPACKED_BYTES = 1 << 30
MOST_ROWS = 1_048_575


def read_sheet(data: bytes, wanted: Sequence[str], sheet: str | None) -> list[list[str]]:
    """The cells, as text, of the named sheet or of the only one that has the wanted columns."""
    try:
        unpacked = sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(data)).infolist())
        if unpacked > MOST_UNPACKED_BYTES:
            raise InputError("The workbook unpacks to over 1 GiB. Save it as CSV or Parquet.")
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(f"There is no sheet {sheet!r}. The sheets are {book.sheet_names}.")
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False)
            for name in ([sheet] if sheet else book.sheet_names)
        }
        scores = {
            name: max(matches(row, wanted) for row in _as_text(cells.to_python(nrows=HEAD_ROWS)))
            for name, cells in sheets.items()
            if cells.height
        }
        best = [name for name, score in scores.items() if score == max(scores.values())]
        if len(best) != 1:
            raise InputError(f"Name the sheet to read with --sheet. Those with data are {best}.")
        return _as_text(sheets[best[0]].to_python())
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"The workbook cannot be read: {error}. Save it again as xlsx.") from error


def _as_text(rows: list[list[Any]]) -> list[list[str]]:
    return [
        [repr(c).removesuffix(".0") if isinstance(c, float) else str(c) for c in row]
        for row in rows
    ]


def write_workbook(frame: pl.DataFrame, path: Path) -> None:
    """Text is stored as text, so a spreadsheet never runs it as a formula."""
    import xlsxwriter

    if len(frame) > MOST_ROWS:
        raise InputError(
            f"A sheet holds {MOST_ROWS:,} rows, not {len(frame):,}. Write CSV instead."
        )
    with path.open("wb") as file, xlsxwriter.Workbook(file, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        for r, row in enumerate([frame.columns, *frame.iter_rows()]):
            for c, cell in enumerate(row):
                if isinstance(cell, int | float) and abs(cell) < (
                    1e15 if isinstance(cell, int) else 1e308
                ):
                    sheet.write_number(r, c, cell)
                elif cell is not None:
                    sheet.write_string(r, c, str(cell))
