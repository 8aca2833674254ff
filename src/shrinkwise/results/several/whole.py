"""The result of shrinking a table of several outcomes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from shrinkwise.core.arrays import Floats, Mask
from shrinkwise.core.errors import InputError, finite_number, on_scale
from shrinkwise.engine.doubts import appraiser_for
from shrinkwise.engine.model import Model
from shrinkwise.engine.pipeline import run
from shrinkwise.engine.placing import Placed
from shrinkwise.engine.request import Dataset, Request
from shrinkwise.engine.signs import Sides
from shrinkwise.engine.training import Trained
from shrinkwise.likelihoods.gaussian import Gaussian
from shrinkwise.loss import Loss
from shrinkwise.methods.auto import Auto
from shrinkwise.outcomes.assembly import Assembled
from shrinkwise.outcomes.cellwise import CellPosteriors
from shrinkwise.outcomes.combination import WeightedSum
from shrinkwise.outcomes.ensemble import Aligned
from shrinkwise.outcomes.final_pass import blended
from shrinkwise.results import choosing, decisions
from shrinkwise.results.added import marks_of, raw_columns
from shrinkwise.results.fit import Fit
from shrinkwise.results.several.one_of import (
    OutcomeFit,
    OutcomeJoint,
    SumFit,
    SumJoint,
    sums_of_sum,
)
from shrinkwise.results.several.overview import Overview
from shrinkwise.results.several.together import JointFindings, cell_columns, side_by_side
from shrinkwise.results.summary import Summary
from shrinkwise.rows.census import Census
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.covariates import Covariates
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.matrices import Long


@Fit.register
@dataclass(frozen=True, repr=False, eq=False)
class JointFit(JointFindings):
    """A `Fit` whose arrays have the shape (rows, outcomes).

    Wherever a method takes `cells`, that is a mask of that shape, or rows as for any fit.
    """

    summary: Overview
    found: Assembled
    cells: CellPosteriors
    cell_sd: Floats
    covariates: tuple[Covariates, ...]
    inputs: Inputs
    long: Long | None

    @classmethod
    def of(
        cls, found: Assembled, rows: Aligned, datasets: list[Dataset], long: Long | None
    ) -> "JointFit":
        (estimate, sd, sums), inputs = blended(found.model, rows), datasets[0].inputs
        cells = CellPosteriors(found.model, rows, estimate, found.judges)
        covariates = tuple(dataset.covariates for dataset in datasets)
        return cls(
            Overview.of(found, sums, inputs.said), found, cells, sd, covariates, inputs, long
        )

    def __len__(self) -> int:
        return len(self.cells.rows)

    def _shown(self, values: Floats) -> Floats:
        return self.found.model.alone[0].shown(values).T

    @cached_property
    def estimate(self) -> Floats:
        return self._shown(self.cells.estimate)

    @property
    def sd(self) -> Floats:
        return self.cell_sd.T

    @property
    def missing(self) -> Mask:
        """The blank cells, which were predicted."""
        return self.cells.rows.columns.missing.T

    @cached_property
    def _row_inputs(self) -> Inputs:
        """For columns of one value a row."""
        if self.long is None:
            return self.inputs
        inputs = Inputs()
        inputs.ids, inputs.length, inputs.backend = self.long.ids, len(self), self.inputs.backend
        return inputs

    @property
    def ids(self) -> np.ndarray:
        ids = self._row_inputs.ids
        return np.arange(len(self)) if ids is None else np.asarray(ids)

    def interval(self, level: float = 0.95, *, rows: Any = None) -> tuple[Floats, Floats]:
        low, high = map(self._shown, self.cells.interval(level, self.outcome(0)._rows(rows)))
        return low, high

    def prob_above(self, threshold: float | None = None) -> Floats:
        value = (
            0.0 if threshold is None else on_scale(threshold, "threshold", self.found.model.ratios)
        )
        return 1 - self.cells.tails(value)[0].T

    @property
    def lfsr(self) -> Floats:
        return self.cells.signs.lfsr.T

    @property
    def lfdr(self) -> Floats:
        return self.cells.signs.lfdr.T

    @property
    def svalue(self) -> Floats:
        """Among all measured cells."""
        return choosing.svalues(self.lfsr.ravel(), self.missing.ravel()).reshape(self.lfsr.shape)

    @property
    def null_share(self) -> float:
        return float(self.lfdr[~self.missing].mean())

    def discoveries(self, false_sign_rate: float = 0.05, side: str = "both") -> Mask:
        """A mask of the largest set of measured cells whose false sign rate is at most this."""
        rate, signs = finite_number(false_sign_rate, "false_sign_rate"), self.cells.signs
        flat = Sides(signs.lfsr.T.ravel(), signs.lfdr.T.ravel(), signs.above.T.ravel())
        return choosing.discovered(flat, self.missing.ravel(), rate, side).reshape(self.lfsr.shape)

    def false_sign_rate(self, cells: Any) -> float:
        chosen = self.lfsr[self._mask(cells)]
        return float(chosen.mean()) if len(chosen) else 0.0

    def loss_of(
        self, cells: Any = None, *, outcome: Any = None, chosen: bool | None = None
    ) -> Loss:
        """The loss report of some cells or rows, or of those of one outcome. See `Fit.loss_of`."""
        if isinstance(cells, str) and outcome is None and cells in self.outcomes:
            cells, outcome = None, cells
        columns = self.cells.rows.columns
        inside = self._mask(cells).T & columns.usable
        if outcome is not None:
            inside = inside & (np.arange(len(inside)) == self._place(outcome))[:, None]
        if (inside == columns.usable).all():
            return self.loss
        touched = np.flatnonzero(inside.any(axis=1))
        if len(touched) == 1:
            return self.outcome(self.outcomes[touched[0]]).loss_of(
                inside[touched[0]], chosen=chosen
            )
        if chosen is None and (inside == columns.usable)[touched].all():
            chosen = False
        views = ((self.outcome(self.outcomes[j]), j) for j in touched)
        if chosen is None and any(
            view._set_apart(inside[j], columns.usable[j]) for view, j in views
        ):
            chosen = True
        rows = np.flatnonzero(inside.any(axis=0)) if len(touched) else np.arange(1)
        part = self.cells.rows.take(rows).weighted(columns.loss_weights(inside)[:, rows])
        return self.summary.reckoner.part(blended(self.found.model, part).sums, chosen)

    def _mask(self, cells: Any) -> Mask:
        shape = len(self), len(self.outcomes)
        if self.long and (
            isinstance(cells, str) or np.shape(cells) == self.long.row.shape != shape[:1]
        ):
            lines = self.inputs.mask(cells) if isinstance(cells, str) else np.asarray(cells)
            if lines.dtype == bool:
                return (lines[self.long.line] & (self.long.line >= 0)).T
        if np.ndim(cells) < 2:
            rows = np.bincount(self.outcome(0)._rows(cells), minlength=len(self)) > 0
            return np.broadcast_to(rows[:, None], shape)
        mask = np.asarray(cells)
        if mask.dtype != bool or mask.shape not in (shape, (1, shape[1]), (shape[0], 1)):
            raise InputError(f"A mask of cells is true or false, and has the shape {shape}.")
        return np.broadcast_to(mask, shape)

    def outcome(self, outcome: Any) -> Fit:
        """One outcome, by its name or position, with all that a fit of one column can answer."""
        j = self._place(outcome)
        model, placed = self.found.model.alone[j], self.cells.rows.placed[j]
        summary, estimate = self.summary.outcomes[self.outcomes[j]], self.cells.estimate[j]
        joint = OutcomeJoint(model, placed, estimate, self.cells, j)
        given = model, placed.columns, self.covariates[j], self._row_inputs
        return OutcomeFit(
            model.shown(estimate),
            self.cell_sd[j],
            summary,
            joint,
            *given,
            None,
            summary.loss.unbiased or 0.0,
        )

    def combined(self, weights: Any) -> Fit:
        """Σ weight × outcome for each row, as a fit of one column. For ratios, Π outcome^weight.

        Give one weight an outcome, or a dict by name.
        """
        model, numbers = self.found.model, self._weights(weights)
        terms = WeightedSum(model, self.cells.rows, numbers, self.cells.estimate, self.cell_sd)
        (terms, moments), raw = terms.calibrated(), terms.columns()
        trained, placed = _sum_alone(raw, model.alone[0], numbers.sum()), Placed.plain(raw)
        sums, shared = sums_of_sum(trained.model, placed, moments), self.summary.reckoner.together
        refutation = shared.refutation and shared.refutation._replace(places=None)
        if not any(self.losses[model.names[j]].refuted for j in np.flatnonzero(numbers)):
            refutation = None
        appraiser = appraiser_for(replace(trained, refutation=refutation), sums)
        appraiser = replace(appraiser, trust=0.0, noise_error=shared.noise_error)
        summary = replace(Summary.of(trained, sums, (), appraiser), method=model.label)
        sd = np.sqrt(moments.variance) * ~placed.columns.exact
        joint = SumJoint(trained.model, placed, moments.mean, terms)
        given = trained.model, placed.columns, self.covariates[0], self._row_inputs
        return SumFit(
            trained.model.shown(moments.mean),
            sd,
            summary,
            joint,
            *given,
            None,
            summary.loss.unbiased or 0.0,
        )

    def _weights(self, given: Any) -> Floats:
        count = len(self.outcomes)
        if isinstance(given, Mapping) or hasattr(given, "to_dict"):
            pairs = [(self._place(name), finite_number(w, "A weight")) for name, w in given.items()]
            weights = np.bincount([j for j, _ in pairs], [w for _, w in pairs], count)
        else:
            weights = np.array([finite_number(w, "A weight") for w in np.ravel(given).tolist()])
        if len(weights) != count or not weights.any():
            raise InputError(
                f"Give {count} weights, one an outcome and not all 0; or a dict by name."
            )
        return weights.astype(float)

    def _each(self, ask: Callable[[Fit], Any]) -> Any:
        return np.stack([ask(self.outcome(name)) for name in self.outcomes], axis=-1)

    def top(self, count: int = 1, within: Any = None, *, raw: bool = False) -> Mask:
        return self._each(lambda fit: fit.top(count, within, raw=raw))

    def prob_best(self, within: Any = None, *, rng: Any = 0) -> Floats:
        return self._each(lambda fit: fit.prob_best(within, rng=rng))

    def ranks(self, level: float = 0.95, *, rng: Any = 0) -> decisions.Ranks:
        return decisions.Ranks(
            *self._each(lambda fit: list(vars(fit.ranks(level, rng=rng)).values()))
        )

    def _of_one_column(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(
            "That is asked of one column. Use fit.outcome(name) or fit.combined(weights)."
        )

    total = contrast = draws = robust_interval = stakes = regret = plan = _of_one_column

    @property
    def marks(self) -> dict[str, Mask]:
        return {name: cells.T for name, cells in marks_of(self.cells.rows.columns).items()}

    def laid_out(self, cells: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Arrays (rows, outcomes) as columns of the table that came in."""
        if self.long is None:
            return side_by_side(self.outcomes, cells)
        return {name: values[self.long.row, self.long.outcome] for name, values in cells.items()}

    def to_columns(self, level: float = 0.95, *, status: bool = False) -> dict[str, np.ndarray]:
        """The columns that `to_frame` adds."""
        raw = raw_columns(self.inputs.derived if self.long else None, self._shown)
        return raw | self.laid_out(cell_columns(self.cells, self.cell_sd, level, status or None))

    def to_frame(self, level: float = 0.95) -> Any:
        """The input's columns, then each outcome's shrunk, sd, lower, upper and lfsr.

        Their names start with the outcome's, unless the table is a long one.
        """
        columns, given = self.cells.rows.columns, {}
        if not self.inputs.frame and self.inputs.derived is None:
            given = self.laid_out({"estimate": self._shown(columns.x), "se": columns.se.T})
        return self.inputs.with_columns(given | self.to_columns(level))


def _sum_alone(raw: Columns, like: Model, total_weight: float) -> Trained:
    """A fit of the raw sums, for their units, slices and signs. Every row may lack a term."""
    stand_in = Columns(np.ones(len(raw)), np.zeros(len(raw))) if raw.missing.all() else raw
    request = Request(Auto(), reference=like.reference * total_weight, ratios=like.ratios)
    trained = run(Dataset(Gaussian(), stand_in, Covariates(), Inputs()), request).trained
    return replace(trained, census=Census.of(raw), notes=())
