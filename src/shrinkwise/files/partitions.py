"""A folder or a pattern of files, as partitions that are read a batch at a time."""

import glob
import gzip
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from shrinkwise.core.errors import InputError
from shrinkwise.files.read import (
    GZIP,
    HEAD_BYTES,
    PARQUET,
    READ_ERRORS,
    ZIP,
    Layout,
    encoding_of,
    read_frame,
    unreadable,
    without_empty,
)  # fmt: skip
from shrinkwise.files.table import folded
from shrinkwise.rows.stream import BATCH_ROWS, Partition

ENDINGS = (".parquet", ".pq", ".csv", ".tsv", ".csv.gz", ".tsv.gz")
PARTITION_ROWS = 8 * BATCH_ROWS
BLOCK_BYTES = 16 << 20  # Of text. polars would map a whole file, which counts as memory in use.


def several_files(path: Path) -> list[Path] | None:
    """The tables in a folder and below it, or those that match a pattern; None for one file."""
    if path.is_dir():
        # Names that begin with . or _ are other tools' drafts and markers.
        shown = (
            p for p in path.rglob("*") if not any(s[0] in "._" for s in p.relative_to(path).parts)
        )
        files = [file for file in shown if file.name.lower().endswith(ENDINGS)]
    elif not path.exists() and glob.has_magic(str(path)):
        files = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    else:
        return None
    if not (files := sorted(file for file in files if not file.is_dir())):
        raise InputError(f"There is no Parquet or CSV file in {str(path)!r}. Check the path.")
    return files


def partitions_of(files: Sequence[Path], wanted: Sequence[str]) -> list[Partition]:
    partitions = []
    for file in files:
        try:
            with file.open("rb") as stream:
                is_parquet = stream.read(len(PARQUET)) == PARQUET
            rows = (
                pl.scan_parquet(file, glob=False).select(pl.len()).collect().item()
                if is_parquet
                else 0
            )
        except READ_ERRORS as error:
            raise unreadable(file, error) from error
        # Workers may run in another folder.
        name, path = repr(str(file)), file.resolve()
        if not is_parquet:
            partitions.append(Partition(_Text(path, tuple(wanted)), name))
        for start in range(0, rows, PARTITION_ROWS):
            partitions.append(
                Partition(_Parquet(path, start, min(start + PARTITION_ROWS, rows)), name, start)
            )
    return partitions


@dataclass(frozen=True)
class _Parquet:
    path: Path
    start: int
    end: int

    def __call__(self, names: Sequence[str] | None) -> Iterator[pl.DataFrame]:
        try:
            frame = pl.scan_parquet(self.path, glob=False, hive_partitioning=False)
            if names is not None:
                present, needed = frame.collect_schema().names(), set(map(folded, names))
                frame = frame.select(
                    [name for name in present if folded(name) in needed] or present
                )
            for start in range(self.start, self.end, BATCH_ROWS):
                yield frame.slice(start, min(BATCH_ROWS, self.end - start)).collect()
        except READ_ERRORS as error:
            raise unreadable(self.path, error) from error


@dataclass(frozen=True)
class _Text:
    path: Path
    wanted: tuple[str, ...]

    def __call__(self, names: Sequence[str] | None) -> Iterator[pl.DataFrame]:
        try:
            with self.path.open("rb") as stream:
                packed = stream.peek(len(GZIP)).startswith(GZIP)
                text = gzip.GzipFile(fileobj=stream) if packed else stream
                block = _whole_rows(text)
                head = block[:HEAD_BYTES].rpartition(b"\n")[0]
                large = len(block) >= BLOCK_BYTES and head and not head.startswith(ZIP)
                if not (large and encoding_of(head).lower().startswith(("ascii", "utf-8"))):
                    yield from read_frame(self.path, self.wanted).iter_slices(BATCH_ROWS)
                    return
                layout = Layout.of(head.decode(), self.wanted)
                while block:
                    yield without_empty(layout.parse(block), columns_too=False)
                    block, layout = _whole_rows(text), replace(layout, lines_before_rows=0)
        except READ_ERRORS as error:
            raise unreadable(self.path, error) from error


def _whole_rows(stream: Any) -> bytes:
    """The next block, up to a line end that is not inside quotes."""
    block, rest = stream.read(BLOCK_BYTES) + stream.readline(HEAD_BYTES), b""
    odd = block.count(b'"') % 2
    # A quote that never closes is a plain character, so the search for its partner ends.
    while odd and len(rest) < HEAD_BYTES // 8 and (line := stream.readline(HEAD_BYTES)):
        rest, odd = rest + line, odd ^ line.count(b'"') % 2
    return block + rest
