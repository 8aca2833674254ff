"""The columns of a table in the user's units, and the values that they may hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from shrinkwise.core.arrays import Floats, Indices, Mask, PerRow
from shrinkwise.core.errors import InputError

ROWS_NAMED = 5
GOLDEN = (5**0.5 - 1) / 2  # Its multiples spread evenly between whole numbers.
_OF_A_CELL = "x", "se", "size", "weights", "df"


@dataclass(frozen=True)
class Columns(PerRow):
    """Estimates and their standard errors. A blank is NaN.

    Where se was estimated, `df` is its degrees of freedom, `prior_df` of them lent by other rows.
    `count` holds the events of a table of counts, whose `size` is their trials or exposure; for
    means, it holds the observations behind each. Context gives counts a `center` on the link scale.
    Several outcomes lie along a first axis.
    """

    x: Floats
    se: Floats
    size: Floats | None = None
    position: Indices | None = None  # In the whole table, for rules that treat it as one vector.
    weights: Floats | None = None
    df: Floats | None = None
    prior_df: float = 0.0
    count: Floats | None = None
    center: Floats | None = None
    center_variance: Floats | None = None
    #: For counts that are yet to come, the size that they will have.
    foreseen_size: Floats | None = None
    #: For residuals: the variance that their centres add to their true values, over se².
    widening: Floats | None = None
    #: For two arms that stream: their plain estimates and se, which the output shows.
    derived: Floats | None = None
    #: For a stream: the coefficients of a contrast, or the marks of a selection.
    marks: Floats | None = None
    #: For a block of a table, the number of rows before it.
    start: int = 0
    #: For rows that are read a block at a time, their `Covariates`.
    context: Any = None

    def __len__(self) -> int:
        return self.x.shape[-1]

    def take(self, index: slice | Mask | Indices) -> "Columns":
        some = super().take(index)
        return replace(some, context=self.context.take(index)) if self.context else some

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        whole = super().join(parts)
        context = whole.context and whole.context.join([part.context for part in parts])
        return replace(whole, context=context)

    @classmethod
    def stacked(cls, outcomes: Sequence["Columns"]) -> "Columns":
        """An outcome with no `df` has known errors."""
        arrays: dict[str, Any] = {}
        for name in _OF_A_CELL:
            each, known = (
                [getattr(own, name) for own in outcomes],
                np.full(len(outcomes[0]), np.inf),
            )
            if any(values is not None for values in each):
                arrays[name] = np.array([known if values is None else values for values in each])
        return cls(**arrays, position=outcomes[0].position, context=outcomes[0].context)

    def outcomes(self) -> list["Columns"]:
        given = {name: v for name in _OF_A_CELL if (v := getattr(self, name)) is not None}
        return [replace(self, **{k: v[j] for k, v in given.items()}) for j in range(len(self.x))]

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
        size = self.size if self.foreseen_size is None else self.foreseen_size
        size = np.full(len(self), np.nan) if size is None else size
        return np.log(np.where((size > 0) & (size < np.inf), size, np.nan))

    def one_in(self, step: int) -> Indices:
        """A row from each run of `step` in the whole table, with no period that data may have."""
        runs = np.arange(self.start // step, (self.start + len(self)) // step + 1)
        rows = runs * step + (runs * GOLDEN % 1 * step).astype(np.intp) - self.start
        return rows[(rows >= 0) & (rows < len(self))]

    def loss_weights(self, counted: Mask) -> Floats:
        """Each row's weight in the loss: its own, or 1, where `counted`, and 0 elsewhere."""
        return np.where(counted, 1.0 if self.weights is None else self.weights, 0)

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


class BadRows(InputError):
    """Names a column and its first bad rows, counted from 1."""

    def __init__(self, subject: str, first: list[tuple[int, str]], count: int, remedy: str) -> None:
        super().__init__(subject, first, count, remedy)

    def describe(self, rows_before: int = 0) -> str:
        subject, first, count, remedy = self.args
        shown = ", ".join(f"{rows_before + row + 1} ({value})" for row, value in first)
        more = f" and {count - len(first):,} more" if count > len(first) else ""
        return f"{subject} in row{'s' if count > 1 else ''} {shown}{more}. {remedy}"

    def at(self, places: Indices) -> "BadRows":
        """For rows that were taken from these places of a larger table."""
        subject, first, *rest = self.args
        return BadRows(subject, [(int(places[row]), value) for row, value in first], *rest)

    def __str__(self) -> str:
        return self.describe()


def refuse_rows(bad: Mask, values: Any, name: str, problem: str, remedy: str) -> None:
    if bad.any():
        rows = np.flatnonzero(bad)
        first = [(row, _show(values[row])) for row in rows[:ROWS_NAMED].tolist()]
        raise BadRows(f"Column {name!r} {problem}", first, len(rows), remedy)


def _show(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else repr(str(value)[:40])
