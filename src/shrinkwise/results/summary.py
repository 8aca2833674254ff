"""What a fit says about the table as a whole, as figures and in plain words."""

import html
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from shrinkwise.context.regression import Context
from shrinkwise.context.worth import Worth
from shrinkwise.core.text import count_rows, in_a_list, paragraphs, printable
from shrinkwise.engine.benchmarking import Benchmarked
from shrinkwise.engine.doubts import QUARTERS, appraiser_for
from shrinkwise.engine.notes import census_notes
from shrinkwise.engine.training import Trained
from shrinkwise.loss import Loss
from shrinkwise.loss.appraisal import Appraiser
from shrinkwise.loss.slices import SlicedSums, Slices
from shrinkwise.methods.base import Prior, Sample

UNEVEN = 4  # Quarters are shown where the noisiest has this many times the se of the most precise.
FEWEST_QUARTERED = 20
LEAST_BOUGHT = 1.01
NO_GAIN = "No gain is claimed for {}, and the range does not rest on the fitted prior."

TOTALS = {
    "known": "taken to be true",
    "raw": "which the raw values also add up to",
    "contradicted": "which the rows contradict: check `benchmark` and `benchmark_weights`",
}


@dataclass(frozen=True)
class Portion:
    """Some of the rows with their loss, which it shows as the root mean square error of a row."""

    name: str
    rows: int
    weight: float
    loss: Loss

    def typical(self, loss: float) -> float:
        return math.sqrt(loss / self.weight) if self.weight else 0.0

    def in_words(self, level: float) -> str:
        low, high = map(self.typical, self.loss.interval(level))
        before, after = self.typical(self.loss.raw), self.typical(self.loss.estimate)
        if self.loss.refuted:
            return f"{before:.3g} before; refuted, so after it may be {low:.3g} to {high:.3g}"
        return f"{before:.3g} before, {after:.3g} after ({low:.3g} to {high:.3g})"

    def to_dict(self, level: float) -> dict[str, Any]:
        return {
            "name": self.name,
            "rows": self.rows,
            "loss": self.loss.to_dict(level),
            "typical_error": self.typical(self.loss.estimate),
            "typical_range": [self.typical(end) for end in self.loss.interval(level)],
            "typical_raw_error": self.typical(self.loss.raw),
        }


class Answering(ABC):
    """The questions that a reader has, with their answers, as text or as HTML."""

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def answers(self, level: float = 0.95) -> dict[str, list[str]]:
        """Each answer in paragraphs."""

    def text(self, level: float = 0.95, worded: Callable[[str], str] = str) -> str:
        lines = [self.title, ""]
        for question, answer in self.answers(level).items():
            lines += [question, *paragraphs([*map(worded, answer)])]
        return printable("\n".join(lines))

    def html(self, level: float = 0.95) -> str:
        parts = [f"<p><b>{html.escape(self.title)}</b></p><dl>"]
        for question, answer in self.answers(level).items():
            parts += [f"<dt>{question}</dt>", *(f"<dd>{html.escape(p)}</dd>" for p in answer)]
        return "".join([*parts, "</dl>"])

    def __str__(self) -> str:
        return self.text()


@dataclass(frozen=True)
class Summary(Answering):
    """Print it for plain words; `to_dict` gives the figures.

    Where errors differ much, `bands` are the quarters by se, and `usual` is the middle half.
    Otherwise `usual` is the whole table.
    """

    method: str
    rows: int
    total_weight: float
    loss: Loss
    prior: Prior | None
    log_likelihood: float
    notes: tuple[str, ...]
    assumption: str
    reference: float
    usual: Portion
    bands: tuple[Portion, ...]
    appraiser: Appraiser
    ratios: bool
    #: What was taken for what, and what was left out, in reading the table.
    reading: tuple[str, ...]
    worth: Worth | None
    fitted_to: Sample | Context | None
    moved: Benchmarked | None = None

    @classmethod
    def of(
        cls,
        trained: Trained,
        sums: SlicedSums,
        reading: Sequence[str] = (),
        appraiser: Appraiser | None = None,
    ) -> "Summary":
        model, sums = trained.model, sums.settled()
        appraiser = appraiser or appraiser_for(trained, sums)
        loss, total = appraiser.whole(sums), sums.total
        usual, bands = Portion("all", round(total.rows), total.weight, loss), list[Portion]()
        partly = bool(
            (found := appraiser.refutation) and found.places and sums.keys() - found.places
        )
        if total.rows >= FEWEST_QUARTERED and (quarters := _quarters(sums, model.slices, partly)):

            def portion(name: str, part: SlicedSums) -> Portion:
                both = part.total
                return Portion(
                    name, round(both.rows), both.weight, appraiser.part(part, loss, False)
                )

            bands = [portion(f"{QUARTERS[k]} quarter", part) for k, part in quarters.items()]
            middle = quarters.get(1, SlicedSums()) + quarters.get(2, SlicedSums())
            usual = portion("middle half", middle) if middle else max(bands, key=lambda b: b.rows)
        findings = () if appraiser.refutation is None else (appraiser.refutation.finding,)
        return cls(
            method=model.method + " (saved)" * model.frozen,
            rows=trained.census.rows,
            total_weight=total.weight,
            loss=loss,
            prior=model.prior,
            log_likelihood=trained.log_likelihood,
            notes=(*findings, *trained.notes, *loss.notes, *census_notes(trained.census, model)),
            assumption=model.likelihood.assumption,
            reference=float(model.shown(model.reference)),
            usual=usual,
            bands=tuple(bands),
            appraiser=appraiser,
            ratios=model.ratios,
            reading=tuple(reading),
            worth=trained.worth,
            fitted_to=trained.fitted_to,
        )

    def typical(self, loss: float) -> float:
        """A loss of the whole table as the root mean square error of a row."""
        return math.sqrt(loss / self.total_weight) if self.total_weight else 0.0

    @property
    def title(self) -> str:
        return f"{count_rows(self.rows)}, method {self.method}"

    def answers(self, level: float = 0.95) -> dict[str, list[str]]:
        answers, notes = {}, list(self.notes)
        if self.appraiser.refutation is not None:
            partly = any(not band.loss.refuted for band in self.bands)
            verdict = "Only in part." if partly else "No."
            no_gain = NO_GAIN.format("those rows" if partly else "shrinking")
            answers["Do the assumptions hold?"] = [f"{verdict} {notes.pop(0)} {no_gain}"]
        if self.reading:
            answers["How was the table read?"] = list(self.reading)
        answers["How far off are these numbers?"] = [self._accuracy(level)]
        answers["How does that compare with the raw numbers?"] = [self._comparison(level)]
        if self.bands:
            answers["How far off are the precise rows, and the noisy ones?"] = [
                f"The {band.name}: {band.in_words(level)}." for band in self.bands
            ]
        target = "No prior was fitted." if self.prior is None else self.prior.description
        if self.ratios and self.prior is not None:
            target = f"A typical ratio of {math.exp(self.prior.mean):.4g}. In logs: {target}"
        answers["What were they shrunk toward?"] = [target]
        if self.bought:
            answers["What did each piece of context buy?"] = self._bought()
        if self.moved:
            answers["What did meeting the totals cost?"] = [self._cost(self.moved, level)]
        assumption = f"Nothing stands out. All of this assumes that {self.assumption}."
        if self.loss.refuted:
            notes.insert(0, "The sds, intervals and signs of the refuted rows.")
        return answers | {"What should I distrust?": notes or [assumption]}

    @property
    def bought(self) -> dict[str, float]:
        """For each piece of context, the squared error without it over that with it."""
        return self.worth.without if self.worth else {}

    def _bought(self) -> list[str]:
        useful = {name: ratio for name, ratio in self.bought.items() if ratio >= LEAST_BOUGHT}
        lines = [
            f"Without {name}, the squared error would be about "
            + (f"{ratio - 1:.0%} larger." if ratio < 2 else f"{ratio:.3g} times as large.")
            for name, ratio in useful.items()
        ]
        if rest := [name for name in self.bought if name not in useful]:
            given = ", given the others" * (len(self.bought) > 1)
            lines.append(f"{'Each of ' * (len(rest) > 1)}{in_a_list(rest)}: under 1%{given}.")
        return lines

    def _cost(self, moved: Benchmarked, level: float) -> str:
        met = f"The estimates add up to {moved.totals:,} total{'s' * (moved.totals != 1)}"
        met += f", {TOTALS[moved.source]}."
        if (cost := self.loss.benchmark) is None:
            return f"{met} No measured row had to move."
        before = self.loss.estimate - cost.estimate or 1
        change, low, high = (f"{v / before:+.1%}" for v in (cost.estimate, *cost.interval(level)))
        return (
            f"{met} That changes the squared error by {change} ({low} to {high}), as counted above."
        )

    def _accuracy(self, level: float) -> str:
        usual, reach = self.usual, f"{100 * level:g}% range"
        low, high = map(usual.typical, usual.loss.interval(level))
        among = " among rows of middling precision" if self.bands else ""
        if self.ratios:
            factor = math.exp(min(usual.typical(usual.loss.estimate), 700))
            among += ", in logs" + f": a factor of {factor:.4g}" * (not usual.loss.refuted)
        if usual.loss.refuted:
            return f"It cannot be told: typically {low:.3g} to {high:.3g} from the truth{among}."
        return (
            f"A shrunk value is typically {usual.typical(usual.loss.estimate):.3g} from the truth "
            f"({reach} {low:.3g} to {high:.3g}){among}."
        )

    def _comparison(self, level: float) -> str:
        loss = self.usual.loss
        if loss.raw == 0:
            return "The raw values are exact."
        raw = f"A raw value is typically {self.usual.typical(loss.raw):.3g} off"
        if loss.refuted:
            return f"{raw}, if its declared error is right. The shrunk one may be no better."
        now, low, high = (percent(x / loss.raw) for x in (loss.estimate, *loss.interval(level)))
        return f"{raw}. The squared error is now about {now} of the raw one ({low} to {high})."

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "method": self.method,
            "level": level,
            "loss": self.loss.to_dict(level),
            "typical_error": self.usual.typical(self.usual.loss.estimate),
            "typical_raw_error": self.usual.typical(self.usual.loss.raw),
            "bands": [band.to_dict(level) for band in self.bands],
            "context": self.bought,
            "scale": "log" if self.ratios else "linear",
            "reference": self.reference,
            "prior": None if self.prior is None else self.prior.as_plain(),
            "log_likelihood": None if math.isnan(self.log_likelihood) else self.log_likelihood,
            "notes": [*self.notes, *self.reading],
        }


def _quarters(sums: SlicedSums, slices: Slices, partly_refuted: bool) -> dict[int, SlicedSums]:
    """Those that have rows; none if they are alike in their errors and in being sound."""
    weighed = [place for place in sums if sums[place].weight]
    quarters = {k: sums.only(p for p in weighed if slices.quarter(p) == k) for k in range(4)}
    quarters = {k: part for k, part in quarters.items() if part}
    noise = [
        sum(s.raw for s in q.values()) / sum(s.weight for s in q.values())
        for q in quarters.values()
    ]
    return (
        quarters
        if len(noise) > 1 and (partly_refuted or max(noise) > UNEVEN**2 * min(noise))
        else {}
    )


def percent(share: float) -> str:
    return f"{100 * share:.2g}%" if 0 < share < 0.1 else f"{share:.0%}"
