"""Several outcomes that are never all in memory: fitting them, and reading any batch of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from shrinkwise.core.arrays import Additive
from shrinkwise.core.errors import among
from shrinkwise.engine.out_of_core import BatchSums, Placer, Streamed, run_streamed
from shrinkwise.engine.request import Dataset
from shrinkwise.likelihoods.interface import Likelihood
from shrinkwise.likelihoods.student import Student
from shrinkwise.outcomes import assembly
from shrinkwise.outcomes.assembly import Alone, Assembled, Brief
from shrinkwise.outcomes.ensemble import Aligned, Ensemble
from shrinkwise.outcomes.final_pass import OutcomeSums, blended
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.covariates import Covariates
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.sampling import WHOLE_ROWS, WIDE_BLOCK, Roll, sample_of
from shrinkwise.rows.source import Rows
from shrinkwise.rows.stream import ByKey

CELLS_AT_ONCE = 250_000


@dataclass(frozen=True)
class JointSums(Additive):
    """`overlaps` holds, by outcome, what its rows share through their context."""

    sums: OutcomeSums
    overlaps: ByKey


@dataclass(frozen=True)
class Aligner:
    """From rows as they were read. Outcomes with no context and known errors need no `placers`."""

    model: Ensemble
    placers: tuple[Placer, ...] = ()

    def blocks(self, columns: Columns) -> list[Columns]:
        step = CELLS_AT_ONCE // len(columns.x)
        return [columns.take(slice(start, start + step)) for start in range(0, len(columns), step)]

    def __call__(self, block: Columns) -> Aligned:
        if not self.placers:
            return self.model.plain(block)
        pairs = zip(self.placers, block.outcomes(), strict=True)
        placed = [placer.placed(placer.prepared(own)) for placer, own in pairs]
        return self.model.aligned(placed, self.model.folds.of_rows(block), None)

    def summed(self, rows: Aligned, sums: OutcomeSums | None = None) -> JointSums:
        pairs = enumerate(zip(self.placers, rows.placed, strict=False))
        overlaps = ByKey({j: placer.overlap(placed) for j, (placer, placed) in pairs})
        return JointSums(sums or blended(self.model, rows).sums, overlaps)

    def sums(self, columns: Columns) -> JointSums:
        first, *rest = (self.summed(self(block)) for block in self.blocks(columns))
        return sum(rest, first)


@dataclass(frozen=True)
class JointStream:
    """`each` is every outcome's own stream, if it has one. `exact` is as for those."""

    found: Assembled
    each: tuple[Streamed, ...] = ()
    exact: OutcomeSums | None = None

    @property
    def aligner(self) -> Aligner:
        return Aligner(self.found.model, tuple(own.placer for own in self.each))

    def settled(self, found: JointSums) -> OutcomeSums:
        """With the errors that rows of different batches share."""
        if not self.each:
            return found.sums
        pairs = enumerate(zip(self.each, found.sums.each, strict=True))
        each = (own.settled(BatchSums(sums, found.overlaps[j])) for j, (own, sums) in pairs)
        return replace(found.sums, each=tuple(each))


def assemble(
    rows: Rows, likelihoods: Sequence[Likelihood], brief: Brief, context: bool
) -> JointStream:
    """`context` says whether the rows come with one."""
    if not (context or brief.has_centers or any(isinstance(each, Student) for each in likelihoods)):
        return JointStream(assembly.streamed(rows, brief))
    if (roll := rows.total(Roll.of, WIDE_BLOCK)).rows <= WHOLE_ROWS:
        return _collected(rows, sample_of(rows, roll), likelihoods, brief)
    (_, folds, sample), streams, each = assembly.sampled(rows), [], []
    for j, likelihood in enumerate(likelihoods):
        alone = partial(_outcome, j, likelihood)
        with among(brief.names[j]):
            streams.append(own := run_streamed(rows.mapped(alone), likelihood, brief.request(j)))
        placed = own.placer.placed(own.placer.prepared(alone(sample)))
        each.append(Alone(own.trained, placed, own.sums()))
    return JointStream(assembly.joined(each, brief, folds, sample), tuple(streams))


def _outcome(place: int, likelihood: Likelihood, columns: Columns) -> Columns:
    own = columns.outcomes()[place]
    return own if isinstance(likelihood, Student) else replace(own, df=None)


def _collected(
    rows: Rows, whole: Columns, likelihoods: Sequence[Likelihood], brief: Brief
) -> JointStream:
    context = whole.context or Covariates()
    each = [_outcome(j, likelihood, whole) for j, likelihood in enumerate(likelihoods)]
    datasets = [
        Dataset(likelihood, replace(own, context=None), context, Inputs())
        for likelihood, own in zip(likelihoods, each, strict=True)
    ]
    (found, aligned), streams = assembly.in_memory(datasets, brief, None), []
    for j, (trained, likelihood) in enumerate(zip(found.alone, likelihoods, strict=True)):
        placer = Placer.after(trained, each[j], likelihood, brief.request(j))
        own = rows.mapped(partial(_outcome, j, likelihood)).mapped(placer.prepared)
        streams.append(Streamed(trained, placer, own))
    return JointStream(found, tuple(streams), blended(found.model, aligned).sums)
