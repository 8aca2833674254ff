"""Showing results to people. Matplotlib and Jinja are imported only when they are used."""

from pathlib import Path
from typing import TYPE_CHECKING

from shrinkwise.result import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot(fit: Fit, kind: str | None = None, level: float = 0.95) -> "Figure":
    """One of "loss", "shrinkage", "prior" and "intervals", or all four, as a Matplotlib figure."""
    from shrinkwise.report import plots

    return plots.plot(fit, kind, level)


def write_report(
    fit: Fit, path: str | Path, title: str = "Shrunk estimates", level: float = 0.95
) -> None:
    """Write one self-contained HTML page about the fit."""
    from shrinkwise.report.page import Section, write_page

    write_page([Section(fit)], Path(path), title, level)
