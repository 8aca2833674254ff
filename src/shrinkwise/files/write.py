"""Write tables and pictures, whole or not at all."""

import sys
from pathlib import Path
from typing import Any

import polars as pl

from shrinkwise.atomic import whole_file
from shrinkwise.errors import InputError
from shrinkwise.files.read import STANDARD_STREAM

PICTURES = (".png", ".pdf", ".svg")


def check_destination(path: Path, *inputs: Path) -> None:
    """Refuse, before any work is done, a path that cannot or must not be written."""
    if path == STANDARD_STREAM:
        return
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {str(path)!r}. Name a file in a folder that exists.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{str(path)!r} is the input file. Write to another path.")


def keeps_types(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".xlsx")


def write_table(frame: pl.DataFrame, path: Path) -> None:
    """In the format that the name's ending gives, and otherwise as CSV."""
    try:
        if path == STANDARD_STREAM:
            frame.write_csv(sys.stdout.buffer)
            return
        with whole_file(path) as draft:
            if path.suffix.lower() == ".xlsx":
                from shrinkwise.files.workbook import write_workbook

                write_workbook(frame, draft)
            elif path.suffix.lower() == ".parquet":
                frame.write_parquet(draft)
            else:
                frame.write_csv(draft, **csv_options(path))
    except pl.exceptions.PolarsError as error:
        raise InputError(f"Cannot write {str(path)!r}: {error}. Try Parquet.") from error


def csv_options(path: Path) -> dict[str, Any]:
    endings = [suffix.lower() for suffix in path.suffixes]
    compression = "gzip" if endings[-1:] == [".gz"] else "uncompressed"
    separator = "\t" if ".tsv" in endings[-2:] else ","
    return {"separator": separator, "compression": compression, "check_extension": False}


def check_picture(path: Path) -> None:
    if path.suffix.lower() not in PICTURES:
        raise InputError(f"A picture's name must end in {', '.join(PICTURES)}, not {path.name!r}.")


def write_picture(figure: Any, path: Path) -> None:
    check_picture(path)
    with whole_file(path) as draft:
        figure.savefig(draft)
