"""The result of shrinking a table."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from shrinkwise.core.arrays import Floats, Indices, Mask
from shrinkwise.core.errors import InputError, finite_number, on_scale
from shrinkwise.core.text import html_table
from shrinkwise.engine.benchmarking import benchmarked
from shrinkwise.engine.forecast import Forecast, forecast
from shrinkwise.engine.joint import Joint
from shrinkwise.engine.model import Model
from shrinkwise.engine.request import Dataset, Outcome
from shrinkwise.engine.scoring import score
from shrinkwise.engine.signs import Sides, signs_of, with_signs
from shrinkwise.loss import Loss
from shrinkwise.loss.slices import SlicedSums
from shrinkwise.population.answering import Population, needed, population_of
from shrinkwise.population.planning import Plan
from shrinkwise.results import choosing, decisions, shipping, summing
from shrinkwise.results.added import added_columns, marks_of, raw_columns
from shrinkwise.results.common import Reported
from shrinkwise.results.robust import RobustIntervals, RobustRule
from shrinkwise.results.summary import Summary
from shrinkwise.results.summing import Effect
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.covariates import Covariates
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.source import MemoryRows
from shrinkwise.storage.saved import SavedPrior

PREVIEW_ROWS = 10


class Findings(Reported):
    """Those of one outcome."""

    summary: Summary
    model: Model

    @cached_property
    def prior(self) -> Population | None:
        return population_of(self.model, self.summary.fitted_to, self.loss.refuted)

    def plan(self, sizes: Any = None, **options: Any) -> Plan:
        """What a next test will show. See `Population.plan`."""
        return needed(self.prior).plan(sizes, **options)

    @property
    @abstractmethod
    def judged(self) -> Model:
        """The model with the prior that judges its signs, which is fitted on first use."""

    @property
    def saved(self) -> SavedPrior:
        return SavedPrior(self.judged)

    def predict(self, data: Any = None, **context: Any) -> Forecast:
        """The true values of rows that have no data yet, with their intervals.

        Their context comes from the frame `data`, by the names that were fitted, or as the keywords
        covariates, categories, groups, time, neighbors and id. Without `size`, it is typical.
        """
        return forecast(self.model, data, **context)


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Findings):
    """Shrunk estimates, in the order of the input, and how wrong they still are.

    Wherever a method takes `rows`, that is a mask, a list of positions, or the name of a mask.

    Attributes:
        estimate: Each row's shrunk value.
        sd: Each row's posterior root mean square error, with the uncertainty of the fit. For
            ratios it is that of the logarithm.
        summary: The table-wide findings. Print it for plain words.
    """

    estimate: Floats
    sd: Floats
    summary: Summary
    joint: Joint
    model: Model
    columns: Columns
    covariates: Covariates
    inputs: Inputs
    incomplete: Mask | None
    #: The estimate of the loss that needs no prior. For rates it is only nearly unbiased.
    prior_free_loss: float

    @classmethod
    def of(cls, dataset: Dataset, outcome: Outcome, summary: Summary | None = None) -> "Fit":
        moved = None
        if dataset.totals is not None:
            outcome, moved = benchmarked(outcome, dataset.totals)
        trained, scored = outcome.trained, outcome.scored
        return cls(
            estimate=trained.model.shown(scored.estimate),
            sd=scored.sd,
            summary=summary
            or replace(Summary.of(trained, scored.sums, dataset.inputs.said), moved=moved),
            joint=Joint(trained.model, outcome.placed, scored.estimate),
            model=trained.model,
            columns=replace(outcome.placed.columns, se=scored.se),
            covariates=dataset.covariates,
            inputs=dataset.inputs,
            incomplete=outcome.incomplete,
            prior_free_loss=trained.model.units.unit**2 * scored.sums.total.unbiased,
        )

    def __len__(self) -> int:
        return len(self.estimate)

    def _repr_html_(self) -> str:
        rows = np.arange(min(len(self), PREVIEW_ROWS))
        return self.summary.html() + html_table(
            {"id": self.ids[rows]} | self.counts(rows) | self.figures(rows)
        )

    @property
    def ids(self) -> np.ndarray:
        """The units of `shrink_means`, or the labels of a pandas input; otherwise 0, 1, 2, …"""
        return np.arange(len(self)) if self.inputs.ids is None else np.asarray(self.inputs.ids)

    @property
    def missing(self) -> Mask:
        """Rows with no estimate or no finite se, which got the prior's mean and spread."""
        return self.columns.missing

    @cached_property
    def judged(self) -> Model:
        rows = MemoryRows(self.joint.placed.columns)
        return with_signs(self.model, rows, fitted_to=self.summary.fitted_to)

    @cached_property
    def _signs(self) -> Sides:
        return signs_of(self.joint, self.judged.signs)

    @property
    def lfsr(self) -> Floats:
        """The local false sign rate: the chance that θ is not on the row's side of `reference`."""
        return self._signs.lfsr

    @property
    def lfdr(self) -> Floats:
        """The local false discovery rate: the chance that θ is exactly `reference`."""
        return self._signs.lfdr

    @property
    def svalue(self) -> Floats:
        """The false sign rate of the rows that are at least as sure as this one."""
        return choosing.svalues(self.lfsr, self.missing)

    @property
    def null_share(self) -> float:
        """The share of rows whose θ is `reference`, or too near to tell."""
        return float(self.lfdr[~self.missing].mean()) if not self.missing.all() else np.nan

    def loss_of(self, rows: Any, *, chosen: bool | None = None) -> Loss:
        """The loss report of some of the rows.

        `chosen` says whether they were picked by their values in this table, as winners are. By
        default the highest or lowest rows are recognised, and for others the range allows for both.
        """
        inside = np.bincount(self._rows(rows), minlength=len(self)) > 0
        usable = self.joint.placed.columns.usable
        if (inside >= usable).all():
            return self.loss
        if chosen is None and self._set_apart(inside, usable):
            chosen = True
        # With no rows, one of no weight stands in.
        sums = (
            self._sums(np.flatnonzero(inside), 1) if inside.any() else self._sums(np.arange(1), 0)
        )
        return self.summary.appraiser.part(sums.settled(), self.loss, chosen)

    def _sums(self, rows: Indices, share: float) -> SlicedSums:
        """Of these rows, with that share of their weights."""
        part = self.joint.placed.part(rows)
        weights, moved = share * part.columns.loss_weights(part.columns.usable), self.summary.moved
        sums = score(self.model, part.weighted(weights)).sums
        return moved.added_to(sums, rows, weights) if moved else sums

    def _set_apart(self, inside: Mask, usable: Mask) -> bool:
        def scores() -> Iterator[Floats]:
            for values, scale in (
                (self.columns.x, self.columns.se),
                (self.joint.estimate, self.sd),
            ):
                apart = np.where(usable, values - self.model.reference, 0)
                for each in (apart, apart / np.where(usable & (scale > 0), scale, 1)):
                    yield from (each, np.abs(each))
            if "_signs" in vars(
                self
            ):  # Only a fit that was asked for its signs can be cut by them.
                yield from (self.lfsr, np.where(self._signs.above, 1, -1) * (1 - self.lfsr))

        return choosing.set_apart(inside, usable, scores(), self._groups(None))

    def interval(self, level: float = 0.95, *, rows: Any = None) -> tuple[Floats, Floats]:
        """Each row's central posterior interval."""
        low, high = map(self.model.shown, self.joint.interval(level, self._rows(rows)))
        return low, high

    def robust_interval(self, level: float = 0.95) -> RobustIntervals:
        """Intervals that hold whatever the prior, about a linear estimate of their own."""
        rows = replace(self.columns, context=self.covariates)
        return RobustRule.of(MemoryRows(rows), rows, level).intervals(rows, self.model)

    def prob_above(self, threshold: float | None = None) -> Floats:
        """P(θ > threshold) for each row. By default that is 0, and 1 for ratios."""
        value = 0.0 if threshold is None else on_scale(threshold, "threshold", self.model.ratios)
        return 1 - self.joint.tails(value, self._rows())[0]

    def prob_best(self, within: Any = None, *, rng: Any = 0) -> Floats:
        """P(the row is the highest of its group): by `within`, the fit's groups, or overall."""
        return self.against_best(within, rng=rng)[0]

    def regret(self, within: Any = None, *, rng: Any = 0) -> Floats:
        """The expected cost of choosing the row over the best of its group; for ratios, in logs."""
        return self.against_best(within, rng=rng)[1]

    def against_best(self, within: Any = None, *, rng: Any = 0) -> tuple[Floats, Floats]:
        """`prob_best` and `regret`, from one set of draws."""
        return decisions.against_best(self.joint, self.sd, self._groups(within), rng)

    def stakes(self, threshold: float | None = None) -> shipping.Stakes:
        """What shipping each row gains or costs against this: by default, the reference."""
        value = self.reference if threshold is None else threshold
        return shipping.stakes(self.joint, on_scale(value, "threshold", self.model.ratios))

    def ranks(self, level: float = 0.95, *, rng: Any = 0) -> decisions.Ranks:
        return decisions.ranks(self.joint, self.joint.estimate, level, rng)

    def top(self, count: int = 1, within: Any = None, *, raw: bool = False) -> Mask:
        """A mask of the highest estimates in each group; with `raw`, of the highest raw values."""
        values = np.where(self.missing, np.nan, self.columns.x if raw else self.estimate)
        return decisions.leaders(values, self._groups(within), count)

    def false_sign_rate(self, rows: Any) -> float:
        """The expected share of these rows whose more likely sign is wrong."""
        chosen = self.lfsr[self._rows(rows)]
        return float(chosen.mean()) if len(chosen) else 0.0

    def discoveries(self, false_sign_rate: float = 0.05, side: str = "both") -> Mask:
        """A mask of the largest set of rows whose false sign rate is at most this.

        `side` is "both", or only the rows "above" or "below" the reference.
        """
        rate = finite_number(false_sign_rate, "false_sign_rate")
        return choosing.discovered(self._signs, self.missing, rate, side)

    def total(self, rows: Any, level: float = 0.95, *, compound: Any = None) -> Effect:
        """The sum of these rows' true effects. Choosing them by their data does not bias it.

        Relative lifts `compound` to Π(1 + θ) − 1. Say whether each is a "fraction" (or True) or a
        "percent", or say "no" (or False). By default only the lifts of two arms do.
        """
        counts = np.bincount(self._rows(rows), minlength=len(self))
        if (unit := summing.compounding(compound, self.inputs.lifts)) == "no":
            return self.contrast(counts, level)
        return summing.compounded(self.joint, self.sd, 1.0 * counts, unit, level)

    def contrast(self, coefficients: Any, level: float = 0.95) -> Effect:
        """Σ coefficient × θ, or for ratios Π θ^coefficient. Pass one a row, or a dict by `ids`."""
        if isinstance(coefficients, dict):
            position = {label: row for row, label in enumerate(self.ids.tolist())}
            if unknown := [label for label in coefficients if label not in position]:
                raise InputError(f"No row has the id {unknown[0]!r}. See fit.ids.")
            rows = [position[label] for label in coefficients]
            coefficients = np.bincount(rows, list(coefficients.values()), len(self))
        weights = self.inputs.numbers("coefficients", coefficients)
        if not np.isfinite(weights).all():
            raise InputError("The coefficients of a contrast must be finite.")
        return summing.effect(self.joint, self.sd, self.columns.x, weights, level)

    def draws(self, count: int = 1000, *, rng: Any = 0) -> Floats:
        """Draws of the whole table from its posterior, as an array (count, rows)."""
        values = decisions.draw(self.joint, self._rows(), count, np.random.default_rng(rng))
        return self.model.shown(values)

    def to_frame(self, level: float = 0.95) -> Any:
        """The input's columns, then shrunk, sd, lower, upper and lfsr, as its kind of frame.

        A last column, `status`, appears when some row is exact, missing or lacks a covariate.
        """
        given = {}
        if not self.inputs.frame and self.inputs.derived is None:
            given = {"estimate": self.model.shown(self.columns.x), "se": self.columns.se}
        return self.inputs.with_columns(given | self.to_columns(level))

    def to_columns(self, level: float = 0.95, *, status: bool = False) -> dict[str, np.ndarray]:
        """The columns that `to_frame` adds; with `status`, that one too even if all rows are ok."""
        marks = self.marks if status or self.marks else None
        raw = raw_columns(self.inputs.derived, self.model.shown)
        return raw | added_columns(self.sd, self.joint, self.lfsr, marks, level)

    @property
    def marks(self) -> dict[str, Mask]:
        """Each status that some row has, with its rows."""
        return marks_of(self.columns, self.incomplete)

    def figures(self, rows: Indices, level: float = 0.95) -> dict[str, Floats]:
        """The numbers that a table of these rows shows to a reader."""
        given = {"raw": self.model.shown(self.columns.x[rows]), "se": self.columns.se[rows]}
        lower, upper = self.interval(level, rows=rows)
        return given | {
            "shrunk": self.estimate[rows],
            "sd": self.sd[rows],
            "lower": lower,
            "upper": upper,
        }

    def counts(self, rows: Indices) -> dict[str, Any]:
        """For a table of counts, the two columns behind each raw value."""
        given: Any = self.columns.count, self.columns.size
        return {k: v[rows] for k, v in zip(self.model.likelihood.count_names, given, strict=False)}

    def worked_out(self, level: float = 0.95) -> "Fit":
        """With its signs and intervals at hand, as a helper process sends it back."""
        self.joint.keep_interval(level)
        _ = self._signs
        return self

    def with_notes(self, notes: list[str]) -> "Fit":
        return replace(self, summary=replace(self.summary, notes=(*self.summary.notes, *notes)))

    def with_reading(self, said: Sequence[str]) -> "Fit":
        """With these sentences first, on how its table was read."""
        return replace(self, summary=replace(self.summary, reading=(*said, *self.summary.reading)))

    def _rows(self, rows: Any = None) -> Indices:
        everything = np.arange(len(self))
        if rows is None:
            return everything
        rows = self.inputs.mask(rows) if isinstance(rows, str) else rows
        try:
            chosen = np.asarray(rows)
            return np.atleast_1d(everything[chosen if chosen.size else slice(0)])
        except IndexError as error:
            raise InputError(f"rows must be a mask or a list of positions: {error}") from error

    def _groups(self, within: Any) -> Indices:
        groups = self.covariates.groups if within is None else self.inputs.labels("within", within)
        return np.zeros(len(self), dtype=np.intp) if groups is None else groups.with_blanks_apart()
