"""The columns of a table in the user's units, and the values that they may hold."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkwise.arrays import Floats, Indices, Mask, PerRow
from shrinkwise.errors import InputError

ROWS_NAMED = 5


@dataclass(frozen=True)
class Columns(PerRow):
    """Estimates and their standard errors. A blank is NaN.

    Where se was estimated, `df` is its degrees of freedom, `prior_df` of them lent by other rows.
    """

    x: Floats
    se: Floats
    size: Floats | None = None
    position: Indices | None = None  # In the whole table, for rules that treat it as one vector.
    weights: Floats | None = None
    df: Floats | None = None
    prior_df: float = 0.0

    def __len__(self) -> int:
        return len(self.x)

    @property
    def missing(self) -> Mask:
        """Rows that carry no information."""
        return np.isnan(self.x) | ~np.isfinite(self.se)

    @property
    def exact(self) -> Mask:
        return (self.se == 0) & ~np.isnan(self.x)

    @property
    def usable(self) -> Mask:
        """Rows that enter the fit and the loss."""
        return ~self.missing & (self.se > 0)

    @property
    def log_size(self) -> Floats:
        """NaN where there is no size."""
        assert self.size is not None
        return np.log(np.where((self.size > 0) & (self.size < np.inf), self.size, np.nan))

    def check(self, names: Mapping[str, str]) -> None:
        """Refuse impossible values. `names` gives the user's name for each field."""
        refuse_rows(np.isinf(self.x), self.x, names["x"], "is infinite", "Correct or blank it.")
        refuse_rows(self.se < 0, self.se, names["se"], "is negative", "Standard errors are ≥ 0.")
        if self.size is not None:
            bad = self.usable & ((self.size <= 0) | np.isinf(self.size))
            refuse_rows(bad, self.size, names["size"], "is no sample size", "Sizes are above 0.")
        if self.weights is not None:
            bad = self.usable & ~((self.weights >= 0) & (self.weights < np.inf))
            refuse_rows(bad, self.weights, names["weights"], "is no weight", "Weights are ≥ 0.")
        if self.df is not None:
            remedy = "Degrees of freedom are above 0; write inf for an se that is known."
            refuse_rows(
                self.usable & ~(self.df > 0), self.df, names["df"], "is not above 0", remedy
            )


def refuse_rows(bad: Mask, values: Any, name: str, problem: str, remedy: str) -> None:
    """Raise an error that names the column and its first bad rows, counted from 1."""
    if not bad.any():
        return
    rows = np.flatnonzero(bad)
    shown = ", ".join(f"{i + 1} ({_show(values[int(i)])})" for i in rows[:ROWS_NAMED])
    more = f" and {len(rows) - ROWS_NAMED:,} more" if len(rows) > ROWS_NAMED else ""
    plural = "s" if len(rows) > 1 else ""
    raise InputError(f"Column {name!r} {problem} in row{plural} {shown}{more}. {remedy}")


def _show(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else repr(str(value)[:40])
