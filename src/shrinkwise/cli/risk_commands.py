"""`shrinkwise risk` and `shrinkwise paper`."""

import inspect
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from cyclopts import Parameter

from shrinkwise import theory
from shrinkwise.core.errors import InputError
from shrinkwise.files.write import check_destination, write_picture
from shrinkwise.report.risk_text import print_claims, print_risks

FAMILIES: dict[str, Callable[..., theory.RadialMarginal]] = {
    "flat": theory.Flat,
    "james-stein": theory.JamesStein,
    "positive-part": theory.PositivePart,
    "inverse-power-marginal": theory.InversePowerMarginal,
    "inverse-power-prior": theory.InversePowerPrior,
    "harmonic": theory.HarmonicPrior,
    "normal": theory.NormalPrior,
    "strawderman": theory.StrawdermanPrior,
}
MOST_POINTS = 10_000


def risk(
    family: str,
    *,
    p: Annotated[int, Parameter(name=["--p", "-p"])] = 10,
    a: Annotated[float | None, Parameter(name=["--a", "-a"])] = None,
    b: Annotated[float | None, Parameter(name=["--b", "-b"])] = None,
    variance: float | None = None,
    max_norm: float | None = None,
    points: int = 13,
    plot: Path | None = None,
) -> None:
    """Tabulate a rule's exact risk and loss risks, and say which estimator dominates.

    Args:
        family: flat, james-stein, positive-part, inverse-power-marginal, inverse-power-prior,
            harmonic, normal or strawderman.
        p: The dimension.
        a: The a of the inverse-power families and of Strawderman's prior.
        b: The b of the inverse-power families.
        variance: The variance of the normal prior.
        max_norm: The largest ‖θ‖. By default about 4√p.
        points: The number of rows in the table.
        plot: Write the curves to this PNG, PDF or SVG file.
    """
    given = {
        k: v for k, v in {"p": p, "a": a, "b": b, "variance": variance}.items() if v is not None
    }
    m = _marginal(family, given)
    largest = 12 * max(1, round(np.sqrt(p) / 3)) if max_norm is None else max_norm
    if not (2 <= points <= MOST_POINTS and 0 < largest < np.inf):
        raise InputError(f"--points must be from 2 to {MOST_POINTS:,}, and --max-norm above 0.")
    with warnings.catch_warnings(action="ignore", category=theory.InfiniteRiskWarning):
        if plot is not None:
            from shrinkwise.report.risk_plots import risk_figure

            check_destination(plot)
            write_picture(risk_figure(m, np.linspace(0, largest, 241)), plot)
        print_risks(m, np.linspace(0, largest, points), sys.stdout)


def _marginal(family: str, given: dict[str, float]) -> theory.RadialMarginal:
    if family not in FAMILIES:
        raise InputError(f"There is no family {family!r}. Choose from {', '.join(FAMILIES)}.")
    signature = inspect.signature(FAMILIES[family])
    try:
        signature.bind(**given)
    except TypeError:
        options = ", ".join(f"--{name}" for name in signature.parameters)
        raise InputError(f"The family {family} takes these options: {options}.") from None
    return FAMILIES[family](**given)


def paper(
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])] = Path("paper-plots"),
    format: Literal["png", "pdf", "svg"] = "png",
) -> None:
    """Recompute every result of Fourdrinier and Strawderman (2003), and write the plots.

    Args:
        output: The folder for the plots.
        format: Their file format.
    """
    from shrinkwise.report.risk_plots import paper_figures

    output.mkdir(parents=True, exist_ok=True)
    print_claims(sys.stdout)
    for name, figure in paper_figures().items():
        path = output / f"{name}.{format}"
        write_picture(figure, path)
        print(f"Wrote {path}")
