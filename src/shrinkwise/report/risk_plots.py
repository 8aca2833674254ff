"""Figures of risks and loss risks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from shrinkwise import theory
from shrinkwise.core.arrays import Floats
from shrinkwise.report.style import BLUE, GREY, panels
from shrinkwise.theory.paper import Comment5Map, comment_5_map
from shrinkwise.theory.paper.claim import P
from shrinkwise.theory.paper.rivals import EXAMPLE_4_B

UNBIASED, POSTERIOR = r"unbiased $\delta_u$", r"posterior $\delta_m$"
NORM, LOSS_RISK = r"$\Vert\theta\Vert$", r"loss risk $E(\delta - L)^2$"


def _curves(axes: Any, norms: Floats, curves: Mapping[str, Floats], y: str, title: str) -> None:
    for name, values in curves.items():
        axes.plot(norms, values, label=name if np.isfinite(values).all() else f"{name}: infinite")
    axes.set(xlabel=NORM, ylabel=y, title=title, xlim=(norms[0], norms[-1]))
    axes.set_ylim(0, 1.04 * axes.get_ylim()[1])
    if len(curves) > 1:
        axes.legend()


def _two_estimators(axes: Any, m: theory.RadialMarginal, norms: Floats, title: str) -> None:
    named = {UNBIASED: m.unbiased, POSTERIOR: m.posterior}
    curves = {name: theory.loss_risk(m, delta, norms) for name, delta in named.items()}
    _curves(axes, norms, curves, LOSS_RISK, title)


def _difference(axes: Any, m: theory.RadialMarginal, norms: Floats) -> None:
    verdict = theory.dominance(m, m.unbiased, m.posterior, norms=norms)
    title = r"Below zero, $\delta_u$ is better"
    axes.axhline(0, color=GREY, linewidth=0.7)
    axes.plot(verdict.norms, verdict.difference)
    axes.set(xlabel=NORM, ylabel=r"$R(\delta_u) - R(\delta_m)$", title=title, xlim=norms[[0, -1]])
    for norm in verdict.crossings:
        axes.plot(norm, 0, "o", color="black", markersize=3.5)
        axes.annotate(f"{norm:.3g}", (norm, 0), xytext=(4, 4), textcoords="offset points")


def risk_figure(m: theory.RadialMarginal, norms: Floats) -> Figure:
    """The risk of m's estimate, the loss risks of δ_u and δ_m, and their difference."""
    with panels(3) as (figure, axes):
        curves = {"this rule": theory.risk(m, norms), "x itself": np.full(len(norms), m.p)}
        _curves(axes[0], norms, curves, r"risk $E\Vert\varphi - \theta\Vert^2$", "Estimating θ")
        _two_estimators(axes[1], m, norms, "Estimating the loss")
        _difference(axes[2], m, norms)
        figure.suptitle(repr(m), x=0.01, horizontalalignment="left")
    return figure


def paper_figures() -> dict[str, Figure]:
    norms = np.linspace(0, 12, 241)
    figures = {}
    with panels(2) as (figures["example-4"], axes):
        m: theory.RadialMarginal = theory.InversePowerPrior(P, 0, EXAMPLE_4_B)
        title = rf"Prior $\Vert\theta\Vert^{{-2b}}$, $b={EXAMPLE_4_B}$, $p={P}$"
        _two_estimators(axes[0], m, norms, title)
        _difference(axes[1], m, norms)
    with panels(3) as (figures["examples-1-to-3"], axes):
        _two_estimators(axes[0], theory.InversePowerMarginal(P, 1, 2), norms, "Marginal, a=1, b=2")
        _two_estimators(axes[1], theory.InversePowerPrior(P, 1, 2), norms, "Prior, a=1, b=2")
        _two_estimators(axes[2], theory.InversePowerMarginal(P, 0, 3), norms, "Marginal, a=0, b=3")
    with panels(2) as (figures["example-5"], axes):
        for panel, m, title in (
            (axes[0], theory.Flat(P), "x itself"),
            (axes[1], theory.JamesStein(P), "James–Stein"),
        ):
            better = theory.improve(m, m.unbiased)
            formula = rf"$\delta_u {better.direction * better.alpha:+g}/\Vert x\Vert^2$"
            named = {UNBIASED: m.unbiased, formula: better}
            curves = {name: theory.loss_risk(m, delta, norms) for name, delta in named.items()}
            _curves(panel, norms, curves, LOSS_RISK, f"{title}, $p={P}$")
    with panels(width=4.4) as (figures["lecture"], axes):
        rules = {"positive part": theory.PositivePart, "James–Stein": theory.JamesStein}
        curves = {name: theory.risk(rule(P), norms) for name, rule in rules.items()}
        curves["maximum likelihood"] = theory.risk(theory.Flat(P), norms)
        _curves(axes[0], norms, curves, "risk", f"Estimating θ, $p={P}$")
    figures["comment-5"] = comment_5_figure(comment_5_map())
    return figures


def comment_5_figure(region: Comment5Map) -> Figure:
    with panels(width=4.8) as (figure, (axes,)):
        colours = ListedColormap(["#EEEEEE", BLUE])
        axes.pcolormesh(region.a, region.b, region.dominates, cmap=colours, vmin=0, vmax=1)
        title = rf"Marginal $(\Vert x\Vert^2/2+a)^{{-b}}$, $p={region.p}$"
        axes.set(xscale="log", xlabel="$a$", ylabel="$b$", title=title)
        labels = {r"$\delta_u$ seen to dominate": BLUE, "curves cross": "#EEEEEE"}
        keys = [Patch(facecolor=c, edgecolor=GREY, label=label) for label, c in labels.items()]
        figure.legend(handles=keys, loc="outside lower center", ncols=2)
    return figure
