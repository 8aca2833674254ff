"""One look for every figure. It uses no pyplot and changes no global setting."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

# Okabe and Ito's colours, which stay apart for colour-blind readers; dashes do so in grey print.
BLUE, ORANGE, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "#666666"
_SETTINGS: Any = {
    "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN], linestyle=["-", "--", "-."]),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "font.size": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.6,
}


@contextmanager
def panels(columns: int = 1, rows: int = 1, width: float = 3.6) -> Iterator[tuple[Figure, Any]]:
    """A figure and a flat array of its axes. Draw inside the block."""
    with matplotlib.rc_context(_SETTINGS):
        figure = Figure(figsize=(width * columns, 3.1 * rows), layout="constrained", dpi=160)
        yield figure, figure.subplots(rows, columns, squeeze=False).ravel()
