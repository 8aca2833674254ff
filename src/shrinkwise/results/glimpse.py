"""The few rows of a stream that a reader is shown: both ends, and a sample for pictures."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from shrinkwise.core.arrays import Floats, Mask
from shrinkwise.engine.out_of_core import PlacedBatch, Streamed
from shrinkwise.engine.request import Dataset, Outcome
from shrinkwise.results.decisions import leaders
from shrinkwise.results.fit import Fit
from shrinkwise.results.summary import Summary
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.covariates import Covariates
from shrinkwise.rows.inputs import Inputs

AT_EACH_END, SAMPLED = 26, 5000


@dataclass(frozen=True)
class Glimpse:
    """`table` has the rows' names, and `asked` their answers to the user's questions."""

    columns: Columns
    estimate: Floats
    sampled: Mask
    table: pl.DataFrame
    asked: pl.DataFrame

    @classmethod
    def of(
        cls,
        batch: PlacedBatch,
        rows: int,
        pictured: bool,
        names: pl.DataFrame,
        asked: dict[str, np.ndarray],
    ) -> "Glimpse":
        """`rows` are those of the whole table."""
        columns = batch.columns
        sampled = np.full(len(columns), rows <= 2 * AT_EACH_END)
        sampled[columns.one_in(-(-rows // SAMPLED))] |= pictured
        if not names.width:
            names = pl.DataFrame({"row": columns.start + 1 + np.arange(len(columns))})
        return cls(columns, batch.scored.estimate, sampled, names, pl.DataFrame(asked))._trimmed()

    def _trimmed(self) -> "Glimpse":
        values, one = (
            np.where(self.columns.missing, np.nan, self.estimate),
            np.zeros(len(self.estimate), dtype=np.intp),
        )
        kept = self.sampled | leaders(values, one, AT_EACH_END) | leaders(-values, one, AT_EACH_END)
        rows = np.flatnonzero(kept)
        frames = (frame[rows] if frame.width else frame for frame in (self.table, self.asked))
        return Glimpse(
            Columns.join([self.columns.take(rows)]),
            self.estimate[rows],
            self.sampled[rows],
            *frames,
        )

    def __add__(self, other: "Glimpse") -> "Glimpse":
        return Glimpse(
            Columns.join([self.columns, other.columns]),
            np.append(self.estimate, other.estimate),
            np.append(self.sampled, other.sampled),
            pl.concat([self.table, other.table], how="diagonal_relaxed"),
            pl.concat([self.asked, other.asked]),
        )._trimmed()

    def fit(self, found: Streamed, summary: Summary) -> Fit:
        """Of these rows, with the whole table's summary."""
        batch = found.together(self.columns)
        dataset = Dataset(found.trained.model.likelihood, batch.columns, Covariates(), Inputs())
        return Fit.of(dataset, Outcome(found.trained, batch.placed, batch.scored), summary)
