"""Write tables and pictures, whole or not at all."""

import errno
import io
import os
import re
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, takewhile
from pathlib import Path
from queue import Queue
from typing import Any, BinaryIO, Literal

import polars as pl

from shrinkwise.core.atomic import cannot_write, whole_file
from shrinkwise.core.errors import InputError
from shrinkwise.core.text import any_script
from shrinkwise.files.kinds import MIXED
from shrinkwise.files.opening import STANDARD_STREAM
from shrinkwise.files.spreadsheet import write_workbook

PICTURES = (".png", ".pdf", ".svg")
WORTH_PACKING = 0.9  # Of the size.
KINDS = {
    **dict.fromkeys(["", ".csv", ".txt", ".dat", ".out", ".tmp"], "csv"),
    **{".tsv": "tsv", ".tab": "tsv", ".parquet": "parquet", ".pq": "parquet", ".xlsx": "xlsx"},
    **{".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl"},
}
Compression = Literal["uncompressed", "gzip", "zstd"]
PACKINGS: dict[str, Compression] = {".gz": "gzip", ".zst": "zstd"}


@dataclass(frozen=True)
class Format:
    kind: str
    packing: Compression = "uncompressed"

    @classmethod
    def of(cls, path: Path) -> "Format":
        """The one that the name's ending gives."""
        ending = path.suffix.lower()
        packing = PACKINGS.get(ending, "uncompressed")
        kind = KINDS.get(ending)
        if ending in PACKINGS:
            kind = KINDS.get(Path(path.stem).suffix.lower(), "csv")
        if kind is None or (ending in PACKINGS and kind not in ("csv", "tsv")):
            raise InputError(
                f"Cannot write a table as {path.name!r}. End the name in .csv or .tsv, with .gz or "
                ".zst if you like, or in .parquet, .xlsx, .json or .jsonl."
            )
        return cls(kind, packing)

    @property
    def is_text(self) -> bool:
        return self.kind in ("csv", "tsv")


def check_destination(path: Path, *inputs: Path, folder: bool = False) -> None:
    """Refuse, before any work is done, a path that cannot or must not be written."""
    if path == STANDARD_STREAM:
        raise InputError("Only -o writes to standard output. Name a file in place of -.")
    if (path.is_dir() and not folder) or not path.parent.is_dir():
        raise InputError(f"Cannot write {str(path)!r}. Name a file in a folder that exists.")
    if path.is_file() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{str(path)!r} is the input file. Write to another path.")


def write_batches(frames: Iterator[pl.DataFrame], path: Path, form: Format) -> None:
    """Frames with the same columns, one after another. With no frames, there is no file."""
    first = next(frames, None)
    if first is None:
        return
    for name, dtype in first.schema.items():
        flat = dtype == MIXED or not (dtype.is_nested() or dtype in (pl.Binary, pl.Object))
        if not flat and form.kind != "parquet" and (dtype == pl.Binary or "json" not in form.kind):
            raise InputError(f"Column {name!r} holds lists or bytes. Write Parquet instead.")
    if path == STANDARD_STREAM:
        with _writing(path):
            sys.stdout.flush()
            _write_text(first, frames, sys.stdout.buffer, form)
        return
    with whole_file(path) as draft, _writing(path):
        if form.kind == "xlsx":
            write_workbook(pl.concat([first, *frames]), draft)
            return
        with draft.open("wb") as file:
            if form.kind == "parquet":
                _write_parquet(first, frames, file)
            else:
                _write_text(first, frames, file, form)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    """polars gives the system's error only within its own words."""
    try:
        yield
    except (OSError, pl.exceptions.PolarsError) as error:
        found = re.search(r"os error (\d+)|\[Errno (\d+)\]", str(error))
        number = getattr(error, "errno", None) or (found and int(found[1] or found[2]))
        if number == errno.EPIPE:
            raise BrokenPipeError from error
        cause = os.strerror(number) if number else "this format cannot hold one of its columns"
        raise cannot_write(path, cause) from error


def _write_text(
    first: pl.DataFrame, rest: Iterator[pl.DataFrame], file: BinaryIO, form: Format
) -> None:
    options: dict[str, Any] = {"compression": form.packing, "check_extension": False}
    before = "["
    for frame in chain([first], rest):
        if form.is_text:
            separator = "\t" if form.kind == "tsv" else ","
            durations = pl.selectors.duration().dt.to_string()
            frame.with_columns(durations).write_csv(
                file, include_header=frame is first, separator=separator, **options
            )
        elif form.kind == "jsonl":
            file.write(frame.write_ndjson().encode())
        elif len(frame):
            file.write((before + frame.write_json()[1:-1]).encode())
            before = ","
    if form.kind == "json":
        file.write(b"]\n")


def _write_parquet(first: pl.DataFrame, rest: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    """polars cannot append to a file, so it reads the frames from a queue in another thread."""
    from polars.io.plugins import register_io_source

    if (second := next(rest, None)) is None:
        first.write_parquet(file)
        return
    waiting: Queue[pl.DataFrame | None] = Queue()

    def frames(*_: Any) -> Iterator[pl.DataFrame]:
        while (frame := waiting.get()) is not None:
            yield frame

    source = register_io_source(frames, schema=first.schema)
    # Measured values do not pack, and trying to takes four times as long as writing them.
    packed = _packed_share(first.head(20_000)) < WORTH_PACKING
    packing: Any = "snappy" if packed else "uncompressed"
    with ThreadPoolExecutor(1) as writer:
        written = writer.submit(source.sink_parquet, file, compression=packing, statistics=False)
        try:
            for frame in takewhile(lambda _: not written.done(), chain([first, second], rest)):
                while waiting.qsize() and not written.done():
                    wait([written], timeout=0.005)
                waiting.put(frame)
        finally:
            waiting.put(None)
        written.result()


def _packed_share(frame: pl.DataFrame) -> float:
    frame.write_parquet(packed := io.BytesIO(), compression="snappy")
    frame.write_parquet(plain := io.BytesIO(), compression="uncompressed")
    return packed.tell() / plain.tell()


def check_picture(path: Path) -> None:
    if path.suffix.lower() not in PICTURES:
        raise InputError(f"A picture's name must end in {', '.join(PICTURES)}, not {path.name!r}.")


def write_picture(figure: Any, path: Path) -> None:
    check_picture(path)
    with whole_file(path) as draft, any_script():
        figure.savefig(draft)
