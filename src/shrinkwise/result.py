"""The result of shrinking a table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from shrinkwise.arrays import Floats, Mask
from shrinkwise.distribution import NormalMixture
from shrinkwise.errors import tail_probability
from shrinkwise.loss import Loss
from shrinkwise.methods.base import Prior
from shrinkwise.model import Model
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.source import MemoryRows
from shrinkwise.summary import Summary


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """Shrunk estimates, in the order of the input, and how wrong they still are.

    Attributes:
        estimate: Each row's shrunk value.
        sd: Each row's posterior root mean square error, with the uncertainty of the fit.
        summary: The table-wide findings. Print it for plain words.
    """

    estimate: Floats
    sd: Floats
    summary: Summary
    model: Model
    columns: Columns
    inputs: Inputs

    def __len__(self) -> int:
        return len(self.estimate)

    def __repr__(self) -> str:
        return self.summary.text()

    @property
    def loss(self) -> Loss:
        return self.summary.loss

    @property
    def notes(self) -> tuple[str, ...]:
        return self.summary.notes

    @property
    def prior(self) -> Prior | None:
        return self.summary.prior

    @property
    def log_likelihood(self) -> float:
        """The marginal log-likelihood of the rows under the fitted prior; NaN without one."""
        return self.summary.log_likelihood

    @property
    def ids(self) -> np.ndarray:
        """The labels of a pandas input; otherwise 0, 1, 2, …"""
        return np.arange(len(self)) if self.inputs.index is None else np.asarray(self.inputs.index)

    @property
    def missing(self) -> Mask:
        """Rows with no estimate or no finite se, which got the prior's mean and spread."""
        return self.columns.missing

    @cached_property
    def lfsr(self) -> Floats:
        """The local false sign rate, min(P(θ ≥ 0), P(θ ≤ 0))."""
        return self._ask(lambda d: np.minimum(d.at_least(0.0), d.at_most(0.0)))

    def interval(self, level: float = 0.95, *, rows: Any = None) -> tuple[Floats, Floats]:
        """The central posterior interval of each row, or of the positions in `rows`."""
        tail = tail_probability(level)
        low, high = self._ask(lambda d: np.array([d.quantile(tail), d.quantile(1 - tail)]), rows)
        return np.minimum(low, high), high

    def to_frame(self, level: float = 0.95) -> Any:
        """The input's columns, then shrunk, sd, lower, upper and lfsr, as its kind of frame.

        A last column, `status`, appears when some row is exact or missing.
        """
        given = {} if self.inputs.frame else {"estimate": self.columns.x, "se": self.columns.se}
        return self.inputs.with_columns(given | self.to_columns(level))

    def to_columns(self, level: float = 0.95) -> dict[str, np.ndarray]:
        """The columns that `to_frame` adds."""
        lower, upper = self.interval(level)
        columns: dict[str, np.ndarray] = {"shrunk": self.estimate, "sd": self.sd}
        columns |= {"lower": lower, "upper": upper, "lfsr": self.lfsr}
        if not self.columns.usable.all():
            marks = [self.columns.missing, self.columns.exact]
            columns["status"] = np.select(marks, ["missing", "exact"], "ok")
        return columns

    def _ask(self, question: Callable[[NormalMixture], Floats], rows: Any = None) -> Floats:
        columns = self.columns if rows is None else self.columns.take(np.atleast_1d(rows))
        blocks = MemoryRows(columns).map(partial(self.model.evaluate, question))
        return np.concatenate(list(blocks), axis=-1)
