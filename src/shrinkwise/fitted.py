"""A plain model between its fit and its pass over the rows, in memory or streamed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkwise import methods
from shrinkwise.errors import InputError, cannot_stream, finite_number
from shrinkwise.fitting import fit_model, reuse_model, summarise_fit, take_census
from shrinkwise.loss.table import LossSums
from shrinkwise.model import Model, Scored
from shrinkwise.posteriors import Plain
from shrinkwise.result import added_columns, marks_of
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.sample import Census
from shrinkwise.rows.source import MemoryRows, Rows, serial_blas
from shrinkwise.saved import SavedPrior
from shrinkwise.summary import Summary


@dataclass(frozen=True)
class Fitted:
    """A model that is fitted and has yet to pass over the rows."""

    model: Model
    census: Census
    name: str
    notes: list[str]

    @classmethod
    def of(cls, rows: Rows, method: Any, center: float | None) -> "Fitted":
        center = None if center is None else finite_number(center, "center")
        if isinstance(method, SavedPrior):
            if center is not None:
                raise InputError("A saved prior has its centre. Leave out center.")
            if not isinstance(method.model, Model):
                raise cannot_stream(
                    "A prior with covariates, groups or counts", "Read the rows into memory."
                )
            census = take_census(rows)
            return cls(reuse_model(method.model, rows, census), census, method.name, [])
        chosen, census = methods.resolve(method), take_census(rows)
        with serial_blas():
            model, notes = fit_model(rows, census, chosen, center)
        return cls(model, census, chosen.name, notes)

    def score(self, columns: Columns) -> Scored:
        with serial_blas():
            return Scored.join(MemoryRows(columns).map(self.model.score))

    def added(self, columns: Columns, scored: Scored, level: float) -> dict[str, np.ndarray]:
        """Every batch has the column `status` if any row of the table needs it."""
        marks = marks_of(columns) if self.census.usable < self.census.rows else None
        return added_columns(scored.estimate, scored.sd, Plain(self.model, columns), marks, level)

    def summary(self, sums: LossSums) -> Summary:
        return summarise_fit(self.name, self.model, self.census, sums, self.notes)
