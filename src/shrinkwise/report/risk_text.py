"""The theory's results for a terminal."""

import textwrap
from typing import IO

from shrinkwise import theory
from shrinkwise.core.arrays import Floats
from shrinkwise.core.text import TEXT_WIDTH, text_table


def print_risks(m: theory.RadialMarginal, norms: Floats, file: IO[str]) -> None:
    curves = {
        "‖θ‖": norms,
        "risk": theory.risk(m, norms),
        "loss risk of δ_u": theory.loss_risk(m, m.unbiased, norms),
        "loss risk of δ_m": theory.loss_risk(m, m.posterior, norms),
    }
    verdicts = {
        "Estimating θ": theory.dominance(m, theory.Flat(m.p)).describe("this rule", "x itself"),
        "Estimating the loss": theory.dominance(m, m.unbiased, m.posterior).describe("δ_u", "δ_m"),
    }
    print(f"{m!r}; δ_u is the unbiased estimate of loss, δ_m the posterior one\n", file=file)
    cells = {name: [f"{value:.6g}" for value in values] for name, values in curves.items()}
    print(text_table(cells, labels=0), file=file)
    for topic, verdict in verdicts.items():
        print(f"\n{topic}\n{_indented(verdict, 2)}", file=file)


def print_claims(file: IO[str]) -> None:
    from shrinkwise.theory import paper

    claims = paper.check()
    print("Fourdrinier and Strawderman (2003), and Sarkar's lecture, recomputed\n", file=file)
    for claim in claims:
        heading = _indented(f"{claim.label}: {claim.statement}", 18).lstrip()
        print(f"{claim.verdict:18}{heading}\n{_indented(claim.figure, 20)}", file=file)
    failed = sum(not claim.holds for claim in claims)
    print(f"\n{len(claims) - failed} hold; {failed} fail as printed.", file=file)


def _indented(text: str, by: int) -> str:
    return textwrap.fill(text, TEXT_WIDTH + by, initial_indent=" " * by, subsequent_indent=" " * by)
