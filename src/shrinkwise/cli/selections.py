"""What is said of the rows that the options select or compare."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from shrinkwise.core.arrays import Floats, Mask
from shrinkwise.core.text import count_rows
from shrinkwise.engine.model import Model
from shrinkwise.engine.out_of_core import Streamed
from shrinkwise.loss import Loss
from shrinkwise.report.listing import Answers
from shrinkwise.results.choosing import SIDES
from shrinkwise.results.fit import Fit
from shrinkwise.results.picking import PickedSums
from shrinkwise.results.several.together import JointFindings
from shrinkwise.results.summary import Portion, Summary
from shrinkwise.results.summing import Effect, compounding


def effect_in_words(effect: Effect, level: float) -> str:
    return (
        f"{effect.estimate:.4g} ({100 * level:g}% range {effect.lower:.4g} to {effect.upper:.4g}); "
        f"the raw values say {effect.raw:.4g}"
    )


@dataclass(frozen=True)
class Picks:
    """What some rows come to, whether they are in memory or were summed from a stream.

    `effect(side, averaged)` is that of those "above" the reference, "below" it, or "both".
    """

    model: Model
    counts: dict[str, int]
    false_sign_rate: float
    effect: Callable[[str, bool], Effect]
    portion: Portion | None
    compounds: bool = False

    @classmethod
    def of(cls, fit: Fit, rows: Mask, level: float, compound: Any, chosen: bool | None) -> "Picks":
        above = fit.estimate > fit.reference
        sides = {"both": rows, "above": rows & above, "below": rows & ~above}
        counts = {side: int(own.sum()) for side, own in sides.items()}

        def effect(side: str, averaged: bool) -> Effect:
            if averaged:
                return fit.contrast(sides[side] / counts[side], level)
            return fit.total(sides[side], level, compound=compound)

        weight, portion = float(fit.columns.loss_weights(rows & fit.columns.usable).sum()), None
        if weight:
            portion = Portion("selected", counts["both"], weight, fit.loss_of(rows, chosen=chosen))
        return cls(
            fit.model,
            counts,
            fit.false_sign_rate(rows),
            effect,
            portion,
            compounding(compound, fit.inputs.lifts) != "no",
        )

    @classmethod
    def of_stream(
        cls,
        found: Streamed,
        summary: Summary,
        picked: PickedSums,
        level: float,
        unit: str,
        chosen: bool | None,
    ) -> "Picks":
        counts = {side: getattr(picked, side).rows for side in SIDES}
        sums, portion = found.settled(picked.loss).settled(), None
        if weight := sums.total.weight:
            portion = Portion(
                "selected",
                counts["both"],
                weight,
                summary.appraiser.part(sums, summary.loss, chosen),
            )

        def effect(side: str, averaged: bool) -> Effect:
            own = getattr(picked, side)
            if averaged:
                return own.effect(found, level, scale=1 / own.rows)
            return own.effect(found, level, unit)

        wrong = picked.wrong / max(counts["both"], 1)
        return cls(found.trained.model, counts, wrong, effect, portion, unit != "no")

    @property
    def verb(self) -> str:
        return "compound" if self.compounds else "multiply" if self.model.ratios else "add up"

    def figures(self) -> dict[str, Any]:
        total = asdict(self.effect("both", False))
        return {
            "rows": self.counts["both"],
            "false_sign_rate": self.false_sign_rate,
            "total": total,
        }


def tell_selection(picks: Picks, level: float, answers: Answers) -> None:
    answers.figures["selected"] = figures = picks.figures()
    answers.sentences.append(
        f"The {picks.counts['both']:,} selected rows should {picks.verb} to "
        f"{effect_in_words(Effect(**figures['total']), level)}. "
        f"Their false sign rate is {picks.false_sign_rate:.1%}."
    )


def tell_gain_in_groups(fit: Fit, selected: Mask, level: float, answers: Answers) -> None:
    if fit.covariates.groups is None or not selected.any():
        return
    groups, known, figures = (
        fit.covariates.groups.with_blanks_apart(),
        ~fit.missing,
        answers.figures["selected"],
    )
    usual = (
        known * (np.bincount(groups, selected) / np.maximum(np.bincount(groups, known), 1))[groups]
    )
    gain, base = fit.contrast(selected - usual, level), fit.contrast(usual, level)
    figures["gain"] = asdict(gain)
    answers.sentences.append(
        f"Over the average row of their groups they gain {'a factor of ' * fit.model.ratios}"
        f"{effect_in_words(gain, level)}."
    )
    if base.lower > 0 and not fit.model.ratios:
        figures["lift"] = gain.estimate / base.estimate
        answers.sentences.append(
            f"That is a lift of {figures['lift']:.1%}; raw, {gain.raw / base.raw:.1%}."
        )


def tell_discoveries(picks: Picks, null_share: float, level: float, answers: Answers) -> None:
    """Winners and losers apart, since their sum would mean nothing. Nor does a sum of rates."""
    reference, found = float(picks.model.shown(picks.model.reference)), picks.counts["both"]
    answers.figures["selected"] = picks.figures() | {"null_share": null_share}
    answers.sentences.append(
        f"{count_rows(found)} can be told from {'the reference, ' * bool(reference)}{reference:.4g}"
        + f", with a false sign rate of {picks.false_sign_rate:.1%}" * bool(found)
        + "."
        + f" About {null_share:.0%} of all rows seem to be at it." * (null_share > 0.005)
    )
    averaged = bool(picks.model.likelihood.link_name or reference)
    name, verb = ("mean", "average") if averaged else ("total", f"{picks.verb} to")
    for side in ("above", "below"):
        if count := picks.counts[side]:
            effect = picks.effect(side, averaged)
            answers.figures["selected"][side] = {"rows": count, name: asdict(effect)}
            answers.sentences.append(
                f"The {count:,} {side} it should {verb} {effect_in_words(effect, level)}."
            )


def tell_discovered_cells(
    fit: JointFindings, by_outcome: np.ndarray, rows: int, wrong: float, loss: Callable[[], Loss],
    level: float, answers: Answers,
) -> None:  # fmt: skip
    """`wrong` is the sum of their lfsr."""
    count = int(by_outcome.sum())
    figures: dict[str, Any] = {"cells": count, "false_sign_rate": (rate := wrong / max(count, 1))}
    text = f"{count:,} value{'s' * (count != 1)} can be told from {fit.reference:.4g}"
    if count:
        figures["loss"] = loss().to_dict(level)
        text += f", in {count_rows(rows)}, with a false sign rate of {rate:.1%}"
    figures["by_outcome"] = dict(zip(fit.outcomes, by_outcome.tolist(), strict=True))
    answers.figures["selected"] = figures
    answers.sentences.append(f"{text}.")


def tell_own_error(picks: Picks, level: float, answers: Answers) -> None:
    if (portion := picks.portion) is None:
        return
    answers.figures["selected"] |= {k: v for k, v in portion.to_dict(level).items() if k != "name"}
    low, high = map(portion.typical, portion.loss.interval(level))
    ends, typical = f"{low:.3g} to {high:.3g}", portion.typical(portion.loss.estimate)
    words = f"{typical:.3g} from the truth ({100 * level:g}% range {ends})"
    if portion.loss.refuted:
        words = f"{ends} from the truth"
    answers.sentences.append(
        f"A selected row is typically {words}{', in logs' * picks.model.ratios}."
    )


def tell_costs(costs: Floats, ratios: bool, answers: Answers) -> None:
    shipped, dropped = costs.tolist()
    answers.figures["selected"] |= {"cost_if_shipped": shipped, "cost_if_dropped": dropped}
    answers.sentences.append(
        f"Wrong choices should cost {shipped:.3g} among the shipped rows, and {dropped:.3g} among "
        f"the dropped ones{', in logs' * ratios}."
    )


def tell_contrast(
    names: tuple[str, str], effect: Effect, ratios: bool, level: float, answers: Answers
) -> None:
    answers.figures["contrast"] = asdict(effect)
    pair = (" over " if ratios else " minus ").join(names)
    answers.sentences.append(f"{pair} is {effect_in_words(effect, level)}.")


def tell_robust(coefficients: dict[str, float], half: float, answers: Answers) -> None:
    answers.figures["robust"] = {"coefficients": coefficients, "mean_half_length": half}
    terms = ", ".join(f"{name} {value:.6g}" for name, value in coefficients.items())
    answers.sentences.append(f"Robust intervals: mean half-length {half:.4g}; regression {terms}.")
