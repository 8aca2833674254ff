"""Write a file or a folder whole or not at all."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shrinkwise.core.errors import InputError


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A temporary path that becomes `path` only if the block finishes."""
    if path.exists() and not path.is_file():
        yield path  # A device or a pipe, such as /dev/null, must not be replaced.
        return
    target = path.resolve()
    draft = target.with_name(f".{secrets.token_hex(6)}{''.join(path.suffixes[-2:])}")
    try:
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if isinstance(error, BrokenPipeError):
            raise
        raise InputError(f"Cannot write {str(path)!r}: {error.strerror or error}.") from error
    except InputError as error:  # One about the draft should name the file that the user asked for.
        raise InputError(str(error).replace(str(draft), str(path))) from error
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def whole_folder(path: Path, keep: bool = True) -> Iterator[Path]:
    """A temporary folder that becomes `path` if the block finishes, and if it is to be kept."""
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise InputError(f"{str(path)!r} already holds something. Name a new folder.")
    draft = path.resolve().with_name(f".{secrets.token_hex(6)}")
    draft.mkdir()
    try:
        yield draft
        if keep:
            draft.replace(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
