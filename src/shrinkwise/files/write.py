"""Write tables and pictures, whole or not at all."""

import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from shrinkwise.core.atomic import whole_file
from shrinkwise.core.errors import InputError
from shrinkwise.files.read import STANDARD_STREAM

PICTURES = (".png", ".pdf", ".svg")


def check_destination(path: Path, *inputs: Path, folder: bool = False) -> None:
    """Refuse, before any work is done, a path that cannot or must not be written."""
    if path == STANDARD_STREAM:
        return
    if (path.is_dir() and not folder) or not path.parent.is_dir():
        raise InputError(f"Cannot write {str(path)!r}. Name a file in a folder that exists.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{str(path)!r} is the input file. Write to another path.")


def keeps_types(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".xlsx")


def write_table(frame: pl.DataFrame, path: Path) -> None:
    """In the format that the name's ending gives, and otherwise as CSV."""
    if path.suffix.lower() != ".xlsx":
        write_batches(iter([frame]), path)
        return
    from shrinkwise.files.workbook import write_workbook

    with whole_file(path) as draft:
        write_workbook(frame, draft)


def write_batches(frames: Iterator[pl.DataFrame], path: Path) -> None:
    """Frames with the same columns, one after another. With no frames, there is no file."""
    first = next(frames, None)
    if first is None:
        return
    try:
        if path == STANDARD_STREAM:
            _write_csv(first, frames, sys.stdout.buffer, path)
            return
        with whole_file(path) as draft, draft.open("wb") as file:
            (_write_parquet if path.suffix.lower() == ".parquet" else _write_csv)(
                first, frames, file, path
            )
    except pl.exceptions.PolarsError as error:
        raise InputError(f"Cannot write {str(path)!r}: {error}") from error


def _write_csv(
    first: pl.DataFrame, rest: Iterator[pl.DataFrame], file: BinaryIO, path: Path
) -> None:
    for frame in chain([first], rest):
        frame.write_csv(file, include_header=frame is first, **_csv_options(path))


def _write_parquet(
    first: pl.DataFrame, rest: Iterator[pl.DataFrame], file: BinaryIO, path: Path
) -> None:
    second = next(rest, None)
    if second is None:
        first.write_parquet(file)
        return
    import pyarrow.parquet  # polars cannot append to a Parquet file.

    options = {"compression": "zstd", "use_dictionary": False}
    with pyarrow.parquet.ParquetWriter(file, first.clear().to_arrow().schema, **options) as writer:
        for frame in chain([first, second], rest):
            writer.write_table(frame.to_arrow())


def _csv_options(path: Path) -> dict[str, Any]:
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
