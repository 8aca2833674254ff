"""A costly function of a row, tabulated on its likelihood's chart to make a large table quick."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from shrinkwise.core.arrays import Floats, Indices
from shrinkwise.core.lookup import Lookup
from shrinkwise.core.threads import in_threads
from shrinkwise.likelihoods.interface import Likelihood
from shrinkwise.rows.block import Block

RowFunction = Callable[[Block], Floats]
EXACT_CHUNK = 1024
FEWEST_ON_SHEET = 1500  # Rows.


def alike_together(work: Callable[[Indices], Floats], x: Floats, se: Floats, most: int) -> Floats:
    """`work` on chunks of rows that are alike, since those share the components that count."""
    if len(x) <= most:
        return work(np.arange(len(x)))
    chunks = -(-len(x) // most)
    bands = np.array_split(np.argsort(se, kind="stable"), round(chunks**0.5))
    order = np.concatenate(
        [band[np.argsort((-1) ** k * x[band], kind="stable")] for k, band in enumerate(bands)]
    )
    found = np.concatenate(in_threads(work, np.array_split(order, chunks)), -1)
    result = np.empty_like(found)
    result[..., order] = found
    return result


def in_chunks(function: RowFunction, block: Block) -> Floats:
    return alike_together(
        lambda rows: function(block.take(rows)), block.x, block.log_se, EXACT_CHUNK
    )


@dataclass(frozen=True)
class Frame:
    """How rows are laid on a chart. Without `sized`, their size makes no difference."""

    likelihood: Likelihood
    sized: bool

    def flattened(self, block: Block, back: bool = False) -> Block:
        """With a trend in size taken out, or put `back`, so that little depends on size."""
        return block

    def chart(self, block: Block) -> tuple[Indices | None, Floats]:
        return self.likelihood.chart(self.flattened(block), self.sized)


@dataclass(frozen=True)
class Charted:
    """One lookup for each sheet of the chart."""

    frame: Frame
    quantities: int
    lookups: dict[int, Lookup]

    @classmethod
    def of(cls, function: RowFunction, frame: Frame, pilot: Block, tolerance: float) -> "Charted":
        """The rows of the `pilot` stand for those of the table, by their weights."""
        (sheets, places), likelihood = frame.chart(pilot), frame.likelihood

        def at(sheet: int, nodes: Floats) -> Floats:
            with np.errstate(all="ignore"):  # A node may be a row that cannot exist.
                block = frame.flattened(likelihood.charted(sheet, nodes, pilot), back=True)
            return in_chunks(function, block)

        lookups, steps = {}, np.array(likelihood.chart_steps)
        for sheet, rows in _rows_by_sheet(sheets):
            if (count := float(pilot.weight[rows].sum())) >= FEWEST_ON_SHEET:
                own = partial(at, sheet), places[:, rows], count, steps, tolerance
                lookups[sheet] = Lookup.of(*own, (count / pilot.weight.sum()) ** 0.7)
        return cls(frame, len(function(pilot.take(slice(1)))), lookups)

    def interpolate(self, block: Block) -> Floats:
        """NaN for the rows that need the function itself."""
        sheets, places = self.frame.chart(block)
        result = np.full((self.quantities, len(block)), np.nan)
        for sheet, rows in _rows_by_sheet(sheets):
            if sheet in self.lookups:
                result[:, rows] = self.lookups[sheet].interpolate(places[:, rows])
        return result

    def completed(self, function: RowFunction, block: Block) -> Floats:
        values = self.interpolate(block)
        if len(rest := np.flatnonzero(np.isnan(values[0]))):
            values[:, rest] = in_chunks(function, block.take(rest))
        return values


def _rows_by_sheet(sheets: Indices | None) -> Iterator[tuple[int, slice | Indices]]:
    if sheets is None:
        yield 0, slice(None)
        return
    for sheet in np.flatnonzero(np.bincount(sheets)).tolist():
        yield sheet, np.flatnonzero(sheets == sheet)
