"""The columns that a result adds to the user's table."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shrinkwise.core.arrays import Floats, Mask
from shrinkwise.engine.joint import Joint
from shrinkwise.rows.columns import Columns

ADDED = ("shrunk", "sd", "lower", "upper", "lfsr")
RAW = "raw", "raw_se"


def marks_of(columns: Columns, incomplete: Mask | None = None) -> dict[str, Mask]:
    marks = {"missing": columns.missing, "exact": columns.exact, "blank covariate": incomplete}
    return {name: rows for name, rows in marks.items() if rows is not None and rows.any()}


def raw_columns(derived: Floats | None, shown: Callable[[Any], Any]) -> dict[str, np.ndarray]:
    """The estimates and their se, if they were worked out from two arms."""
    return {} if derived is None else dict(zip(RAW, (shown(derived[0]), derived[1]), strict=True))


def added_columns(
    sd: Floats,
    joint: Joint,
    lfsr: Floats,
    marks: dict[str, Mask] | None,
    level: float,
) -> dict[str, np.ndarray]:
    rows = np.arange(len(sd))
    estimate, low, high = map(joint.model.shown, (joint.estimate, *joint.interval(level, rows)))
    figures = estimate, sd, low, high, lfsr
    columns: dict[str, np.ndarray] = dict(zip(ADDED, figures, strict=True))
    if marks is not None:
        columns["status"] = status_of(marks, sd.shape)
    return columns


def status_of(marks: dict[str, Mask], shape: tuple[int, ...]) -> np.ndarray:
    return np.select([*marks.values(), np.ones(shape, dtype=bool)], [*marks, "ok"], "")
