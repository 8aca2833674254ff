"""What a fit says about the table as a whole, as figures and in plain words."""

import html
import math
from dataclasses import asdict, dataclass, replace
from typing import Any

from shrinkwise.core.text import count_rows, paragraphs, printable
from shrinkwise.engine.notes import census_notes
from shrinkwise.engine.training import Trained
from shrinkwise.loss import Loss
from shrinkwise.loss.sums import LossSums
from shrinkwise.loss.views import table_loss
from shrinkwise.methods.base import Prior


@dataclass(frozen=True)
class Summary:
    """Print it for plain words; `to_dict` gives the figures."""

    method: str
    rows: int
    total_weight: float
    loss: Loss
    prior: Prior | None
    log_likelihood: float
    notes: tuple[str, ...]
    assumption: str

    @classmethod
    def of(cls, trained: Trained, sums: LossSums) -> "Summary":
        model = trained.model
        loss = table_loss(sums, model.units.unit, model.trust, bool(model.likelihood.link_name))
        return cls(
            method=model.method + " (saved)" * model.frozen,
            rows=trained.census.rows,
            total_weight=sums.weight,
            loss=loss if model.likelihood.has_unbiased_loss else replace(loss, unbiased=None),
            prior=model.prior,
            log_likelihood=trained.log_likelihood,
            notes=(*trained.notes, *loss.notes, *census_notes(trained.census, model)),
            assumption=model.likelihood.assumption,
        )

    def typical(self, loss: float) -> float:
        """A loss as the root mean square error of a row."""
        return math.sqrt(loss / self.total_weight) if self.total_weight else 0.0

    @property
    def title(self) -> str:
        return f"{count_rows(self.rows)}, method {self.method}"

    def answers(self, level: float = 0.95) -> dict[str, list[str]]:
        """The four questions that a reader has, each with its answer in paragraphs."""
        low, high = self.loss.interval(level)
        accuracy = (
            f"A shrunk value is typically {self.typical(self.loss.estimate):.3g} from the truth "
            f"({100 * level:g}% range {self.typical(low):.3g} to {self.typical(high):.3g})."
        )
        target = "No prior was fitted." if self.prior is None else self.prior.description
        assumption = f"Nothing stands out. All of this assumes that {self.assumption}."
        return {
            "How far off are these numbers?": [accuracy],
            "How does that compare with the raw numbers?": [self._comparison(low, high)],
            "What were they shrunk toward?": [target],
            "What should I distrust?": list(self.notes) or [assumption],
        }

    def _comparison(self, low: float, high: float) -> str:
        raw = self.loss.raw
        if raw == 0:
            return "The raw values are exact."
        return (
            f"A raw value is typically {self.typical(raw):.3g} off. The squared error is now about "
            f"{_percent(self.loss.estimate / raw)} of the raw one "
            f"({_percent(low / raw)} to {_percent(high / raw)})."
        )

    def text(self, level: float = 0.95) -> str:
        lines = [self.title, ""]
        for question, answer in self.answers(level).items():
            lines += [question, *paragraphs(answer)]
        return printable("\n".join(lines))

    def html(self, level: float = 0.95) -> str:
        parts = [f"<p><b>{html.escape(self.title)}</b></p><dl>"]
        for question, answer in self.answers(level).items():
            parts += [f"<dt>{question}</dt>", *(f"<dd>{html.escape(p)}</dd>" for p in answer)]
        return "".join([*parts, "</dl>"])

    def __str__(self) -> str:
        return self.text()

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "method": self.method,
            "level": level,
            "loss": self.loss.to_dict(level),
            "typical_error": self.typical(self.loss.estimate),
            "typical_raw_error": self.typical(self.loss.raw),
            "prior": None if self.prior is None else asdict(self.prior),
            "log_likelihood": None if math.isnan(self.log_likelihood) else self.log_likelihood,
            "notes": list(self.notes),
        }


def _percent(share: float) -> str:
    return f"{100 * share:.2g}%" if 0 < share < 0.1 else f"{share:.0%}"
