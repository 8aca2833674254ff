"""What a fit says about the table as a whole, as figures and in plain words."""

import html
import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from shrinkwise.loss import Loss
from shrinkwise.methods.base import Prior

TEXT_WIDTH = 88
LABEL_WIDTH = 32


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
        assumption = "Nothing stands out. All of this assumes that the standard errors are right."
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


def paragraphs(texts: Sequence[str]) -> list[str]:
    """Wrapped and indented, as a list if there are several."""
    first, rest = ("  - ", "    ") if len(texts) > 1 else ("  ", "  ")
    return [
        textwrap.fill(t, TEXT_WIDTH, initial_indent=first, subsequent_indent=rest) for t in texts
    ]


def printable(text: Any) -> str:
    """Users' text with its control codes spelled out, so that a terminal does not obey them."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


def text_table(columns: Mapping[str, Sequence[str]], labels: int = 1) -> str:
    """The first `labels` columns are text, which may be cut short; the rest are numbers."""
    from rich.cells import cell_len, set_cell_size

    lines = []
    for position, (name, cells) in enumerate(columns.items()):
        texts = [printable(cell).replace("\n", " ") for cell in (name, *cells)]
        width = max(map(cell_len, texts))
        if position < labels:
            lines.append([set_cell_size(text, min(width, LABEL_WIDTH)) for text in texts])
        else:
            lines.append([text.rjust(width) for text in texts])
    return "\n".join("  ".join(row).rstrip() for row in zip(*lines, strict=True))


def html_table(columns: Mapping[str, Any]) -> str:
    def cell(value: Any) -> str:
        return f"{value:.4g}" if isinstance(value, float) else html.escape(str(value))

    head = "".join(f"<th>{html.escape(name)}</th>" for name in columns)
    rows = (
        "".join(f"<td>{cell(v)}</td>" for v in row) for row in zip(*columns.values(), strict=True)
    )
    return f"<table><tr>{head}</tr>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def count_rows(count: int) -> str:
    return f"{count:,} row" + ("" if count == 1 else "s")


def _percent(share: float) -> str:
    return f"{100 * share:.2g}%" if 0 < share < 0.1 else f"{share:.0%}"
