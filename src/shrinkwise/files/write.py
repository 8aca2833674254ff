"""Write results whole or not at all."""

import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from shrinkwise.errors import InputError

STANDARD_STREAM = Path("-")
PICTURES = (".png", ".pdf", ".svg")


def check_destination(path: Path, *inputs: Path) -> None:
    """Refuse, before any work is done, a path that cannot or must not be written."""
    if path == STANDARD_STREAM:
        return
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {str(path)!r}. Name a file in a folder that exists.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{str(path)!r} is the input file. Write to another path.")


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A temporary path that becomes `path` only if the block finishes."""
    target = path.resolve()
    draft = target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
    try:
        yield draft
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {str(path)!r}: {error.strerror or error}.") from error
    finally:
        draft.unlink(missing_ok=True)


def write_table(frame: pl.DataFrame, path: Path) -> None:
    if path == STANDARD_STREAM:
        frame.write_csv(sys.stdout.buffer)
        return
    with whole_file(path) as draft:
        if path.suffix.lower() == ".parquet":
            frame.write_parquet(draft)
        else:
            frame.write_csv(draft)


def write_picture(figure: Any, path: Path) -> None:
    if path.suffix.lower() not in PICTURES:
        raise InputError(f"A picture's name must end in {', '.join(PICTURES)}, not {path.name!r}.")
    with whole_file(path) as draft:
        figure.savefig(draft)
