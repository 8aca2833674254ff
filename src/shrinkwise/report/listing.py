"""The rows that a reader is shown, as text."""

import math

import numpy as np
import polars as pl

from shrinkwise.core.arrays import Floats, Indices, Mask
from shrinkwise.results.fit import Fit


def leading_rows(fit: Fit, whole: int, count: int) -> tuple[Indices, str]:
    """Up to `whole` rows in their own order, or else the `count` highest; and a heading."""
    if fit.summary.rows <= whole:
        return np.arange(len(fit)), ""
    return highest_rows(fit.estimate, fit.missing, count), f"The {count} highest after shrinking"


def highest_rows(estimate: Floats, missing: Mask, count: int) -> Indices:
    """The `count` highest of more than `count` rows, highest first; missing rows come last."""
    order = np.where(missing, np.inf, -estimate)
    highest = np.sort(np.argpartition(order, count)[:count])
    return highest[np.argsort(order[highest], kind="stable")]


def row_names(fit: Fit, names: pl.DataFrame | None, rows: Indices) -> dict[str, list[str]]:
    if names is None or not names.width:
        ids = rows + 1 if fit.inputs.ids is None else fit.ids[rows]
        return {"row": [str(label) for label in ids]}
    return {
        f"{column.name} ": ["" if value is None else str(value) for value in column.gather(rows)]
        for column in names
    }


def row_figures(fit: Fit, rows: Indices, level: float) -> dict[str, list[str]]:
    """With enough digits to show a typical sd to two figures."""
    sd = fit.sd[rows][fit.sd[rows] > 0]
    decimals = 1 - math.floor(math.log10(np.median(sd))) if len(sd) else math.inf
    spec = f".{max(decimals, 0)}f" if -8 <= decimals <= 8 else ".6g"
    counts = {
        name: [f"{value:.0f}" if value >= 1000 else f"{value:.4g}" for value in values]
        for name, values in fit.counts(rows).items()
    }
    return counts | {
        name: ["" if np.isnan(value) else format(value, spec) for value in values]
        for name, values in fit.figures(rows, level).items()
    }
