"""The options that ask something of a fit."""

from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
from cyclopts import Parameter

from shrinkwise.cli.population_options import About, given_options
from shrinkwise.cli.sections import OUTCOMES, QUESTIONS, USUAL
from shrinkwise.cli.selections import (
    Picks,
    tell_contrast,
    tell_costs,
    tell_discovered_cells,
    tell_discoveries,
    tell_gain_in_groups,
    tell_own_error,
    tell_robust,
    tell_selection,
)
from shrinkwise.core.errors import InputError
from shrinkwise.report.listing import Answers
from shrinkwise.results.added import ADDED
from shrinkwise.results.fit import Fit
from shrinkwise.results.several.whole import JointFit


@Parameter(name="*", group=QUESTIONS)
@dataclass(frozen=True)
class Questions:
    """What to ask of the fit.

    Attributes:
        ranks: Add each row's rank (1 is the highest) and a range for its true rank.
        best: Add p_best, the chance that the row is the best of its group, or of the table.
        regret: Add the expected cost of choosing the row over that best one.
        above: Add p_above, the chance that the true value is above this.
        top: Select this many highest rows of each group, or of the table, and total their effects.
        top_raw: Likewise, but choose them by their raw values.
        discoveries: Select the most rows whose false sign rate is at most this, such as 0.05.
        side: Keep only the discoveries above, or below, the reference.
        select: Select the rows where this column is 1 or true.
        ship: Select the rows that are expected to beat this value, and add each row's gain,
            cost_if_shipped and cost_if_dropped.
        compound: Total the selected rows as relative lifts, given as fractions or in percent. By
            default only those of --measure lift are.
        contrast: Estimate the first of these two rows minus the second, by their printed names.
        combine: For several outcomes, one weight each: add their weighted sum, and its own error.
        robust: Add intervals that hold whatever the prior.
        seed: The seed of everything that is simulated.
    """

    ranks: bool = False
    best: bool = False
    regret: bool = False
    above: float | None = None
    top: int | None = None
    top_raw: int | None = None
    discoveries: Annotated[float | None, Parameter(group=USUAL)] = None
    side: Literal["both", "above", "below"] = "both"
    select: str | None = None
    ship: float | None = None
    compound: Literal["fraction", "percent", "no"] | None = None
    contrast: tuple[str, str] | None = None
    combine: Annotated[list[float] | None, Parameter(consume_multiple=True, group=OUTCOMES)] = None
    robust: bool = False
    seed: int = 0
    about: About = field(default_factory=About)

    def __post_init__(self) -> None:
        if (given := sum(way is not None for way in self._ways)) != 1 and (given or self.compound):
            raise InputError(
                f"Give {'only ' * bool(given)}one of --top, --top-raw, --discoveries, --select and "
                f"--ship{', for --compound to total' * (not given)}."
            )
        if self.side != "both" and self.discoveries is None:
            raise InputError("--side goes with --discoveries. Give that too.")
        if self.seed < 0:
            raise InputError("--seed must be 0 or more.")

    def answer(
        self, fit: Fit, names: pl.DataFrame, marked: pl.Series | None, level: float
    ) -> Answers:
        answers = self.of_population(fit, level)
        if self.combine:
            raise InputError("--combine sums several outcomes. Give several --estimate columns.")
        if self.ranks:
            ranks = fit.ranks(level, rng=self.seed)
            answers.columns |= {
                "rank": ranks.rank,
                "rank_lower": ranks.lower,
                "rank_upper": ranks.upper,
            }
        contest = [*fit.against_best(rng=self.seed)] if self.best or self.regret else []
        if self.best:
            answers.columns["p_best"] = contest[0]
        if self.above is not None:
            answers.columns["p_above"] = fit.prob_above(self.above)
        if self.regret:
            answers.columns["regret"] = contest[1]
        stakes = None if self.ship is None else fit.stakes(self.ship)
        if (selected := stakes.ship if stakes else self._selected(fit, marked)) is not None:
            answers.columns["selected"] = selected
            picks = Picks.of(fit, selected, level, self.compound, marked is None or None)
            if self.discoveries is None:
                tell_selection(picks, level, answers)
                tell_gain_in_groups(fit, selected, level, answers)
            else:
                answers.columns |= {"svalue": fit.svalue, "lfdr": fit.lfdr}
                tell_discoveries(picks, fit.null_share, level, answers)
            tell_own_error(picks, level, answers)
        if stakes:
            answers.columns |= stakes.to_columns()
            tell_costs(stakes.costs(fit.missing), fit.model.ratios, answers)
        if self.contrast is not None:
            one, other = (rows_named(names, name, len(fit)) for name in self.contrast)
            for name, rows in zip(self.contrast, (one, other), strict=True):
                require_one_row(int(rows.sum()), name, names)
            effect = fit.contrast(1.0 * one - other, level)
            tell_contrast(self.contrast, effect, fit.model.ratios, level, answers)
        if self.robust:
            robust, usable = fit.robust_interval(level), fit.columns.usable
            answers.columns |= robust.to_columns()
            tell_robust(robust.coefficients, robust.half_lengths(usable) / usable.sum(), answers)
        return answers

    @property
    def selects(self) -> bool:
        return any(way is not None for way in self._ways)

    @property
    def _ways(self) -> tuple[Any, ...]:
        return self.top, self.top_raw, self.discoveries, self.select, self.ship

    def of_population(self, fit: Fit, level: float) -> Answers:
        return self.about.answer(fit, level, self.above, self.seed)

    def refuse_for_several(self) -> None:
        alone = "top", "top_raw", "select", "contrast", "robust", "regret", "ship", "compound"
        if unfit := [name for name in given_options(self) if name in alone] + self.about.asked:
            raise InputError(
                f"--{unfit[0].replace('_', '-')} is asked of one outcome. Leave it out, or use "
                "fit.outcome(name) in Python."
            )

    def answer_for_several(self, fit: JointFit, level: float) -> Answers:
        answers, cells = Answers(), dict[str, np.ndarray]()
        if self.ranks:
            ranks = fit.ranks(level, rng=self.seed)
            cells |= {"rank": ranks.rank, "rank_lower": ranks.lower, "rank_upper": ranks.upper}
        if self.best:
            cells["p_best"] = fit.prob_best(rng=self.seed)
        if self.above is not None:
            cells["p_above"] = fit.prob_above(self.above)
        if self.discoveries is not None:
            found = fit.discoveries(self.discoveries, self.side)
            cells |= {"selected": found, "svalue": fit.svalue, "lfdr": fit.lfdr}
            counts = found.sum(axis=0), int(found.any(axis=1).sum()), float(fit.lfsr[found].sum())
            loss = partial(fit.loss_of, found, chosen=True)
            tell_discovered_cells(fit, *counts, loss, level, answers)
        answers.columns = fit.laid_out(cells)
        if self.combine:
            _combined(fit, self.combine, level, answers)
        return answers

    def _selected(self, fit: Fit, marked: pl.Series | None) -> np.ndarray | None:
        if count := self.top or self.top_raw:
            return fit.top(count, raw=self.top is None)
        if self.discoveries is not None:
            return fit.discoveries(self.discoveries, self.side)
        if marked is None:
            return None
        if len(marked) != len(fit):
            raise InputError(
                "--select marks rows, and here the result has one row a unit. Use --top."
            )
        return marked_rows(marked)


def marked_rows(marked: pl.Series) -> np.ndarray:
    text = marked.cast(pl.String).str.to_lowercase().fill_null("")
    if not text.is_in(["1", "1.0", "true", "yes", "0", "0.0", "false", "no", ""]).all():
        raise InputError(f"Column {marked.name!r} must hold 1 and 0, or true and false.")
    return text.is_in(["1", "1.0", "true", "yes"]).to_numpy()


def rows_named(names: pl.DataFrame, name: str, rows: int) -> np.ndarray:
    found = np.zeros(rows, dtype=bool)
    for column in names:
        found |= (column.cast(pl.String) == name).fill_null(False).to_numpy()
    return found


def require_one_row(count: int, name: str, names: pl.DataFrame) -> None:
    if count != 1:
        raise InputError(f"{count} rows are named {name!r} in {names.columns}. Name exactly one.")


def _combined(fit: JointFit, weights: list[float], level: float, answers: Answers) -> None:
    total = fit.combined(weights)
    rows = slice(None) if fit.long is None else fit.long.row
    added = total.to_columns(level)
    answers.columns |= {f"combined_{name}": added[name][rows] for name in ADDED}
    answers.figures["combined"] = total.summary.to_dict(level) | {"weights": weights}
    answers.sentences.append(
        f"The weighted sum is typically off by {total.summary.usual.in_words(level)}."
    )
