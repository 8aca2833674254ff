"""Progress on a terminal, and nothing anywhere else."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

T = TypeVar("T")


def _console() -> Any:
    from rich.console import Console

    return Console(stderr=True)


def counted(items: Sequence[T], label: str) -> Iterable[T]:
    if not sys.stderr.isatty():
        return items
    from rich.progress import track

    return track(items, label, console=_console(), transient=True)


def busy(label: str, wanted: bool = True) -> AbstractContextManager[Any]:
    """For work whose steps cannot be counted."""
    return _console().status(label) if wanted and sys.stderr.isatty() else nullcontext()
