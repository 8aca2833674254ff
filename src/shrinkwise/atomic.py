"""Write a file whole or not at all."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shrinkwise.errors import InputError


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
        raise InputError(f"Cannot write {str(path)!r}: {error.strerror or error}.") from error
    finally:
        draft.unlink(missing_ok=True)
