"""SURE for a function, with the error bar of Fourdrinier and Strawderman's Theorem 2.1."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from shrinkwise.core import constants
from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import InputError
from shrinkwise.loss.blackbox import probes as probing
from shrinkwise.loss.blackbox.probes import Probes, Traces
from shrinkwise.loss.blackbox.problem import Problem
from shrinkwise.loss.figures import Band, Extent, Loss
from shrinkwise.loss.views import DISAGREEMENT


class Trial:
    """One function on one problem.

    An iterative f can stop one round later for a probe than for y, so that its whole answer jumps.
    The traces then belong to that other answer, and `lurch` moves the residual to match them.
    """

    def __init__(self, f: Callable[[Any], Any], problem: Problem, jvp: Any = None) -> None:
        if not callable(f):
            raise InputError("f must be a function of y, not its result.")
        self.f, self.problem, self.jvp = f, problem, jvp
        self.answer = problem.call(f, problem.y.copy()).copy()
        self.residual = (self.answer - problem.y) / problem.noise.unit
        self.squared_residual, self.lurch = float(self.residual @ self.residual), 0.0
        require_finite(self.squared_residual)

    def responses(self, probes: Probes) -> Iterator[Floats]:
        problem = self.problem
        for change in probes.changes():
            if self.jvp is not None:
                yield problem.call(self.jvp, problem.y.copy(), change).copy()
                continue
            response = problem.call(self.f, np.add(change, problem.y, out=change)) - self.answer
            with np.errstate(invalid="ignore"):
                moved = 2 * float(self.residual @ response) / problem.noise.unit
                moved += float(response @ response) / problem.noise.unit**2
            require_finite(moved)
            if abs(moved) > probes.usual_change(self.squared_residual):
                self.lurch += moved / probes.count
            yield response

    def require_repeatable(self) -> None:
        again = self.problem.call(self.f, self.problem.y.copy()) - self.answer
        again /= self.problem.noise.unit * self.problem.step
        if not again @ again < 1e-4 * len(again):
            raise InputError(
                "f gave two different answers for the same input, so it has no derivative to "
                "measure. Fix its random seed, and keep no state between calls."
            )

    def sure(self, traces: Traces) -> float:
        """In standard units."""
        require_finite(traces.first + traces.second)
        return self.squared_residual + self.lurch + 2 * traces.first - self.problem.noise.trace

    def loss(self, traces: Traces, notes: list[str], optimism: float = 0.0) -> Loss:
        noise, sure = self.problem.noise, self.sure(traces) + optimism
        residual = (
            self.residual + self.problem.poisson * (1 - traces.first / noise.trace) / noise.unit
        )
        stein = 4 * noise.quadratic(residual) + 4 * traces.second - 2 * noise.square_trace
        # That can come out far too small. An unbiased rule would have 2 tr (Σ − 2M)².
        typical = noise.square_trace / noise.trace
        least = 2 * noise.square_trace - 8 * typical * traces.first + 8 * traces.second
        floor = np.clip(least, noise.square_trace / 2, 2 * noise.square_trace)
        variance = (
            max(stein, floor) + 4 * traces.probe_variance + noise.trace_variance + optimism**2
        )
        sd = constants.STEIN_MARGIN * math.sqrt(variance + self.lurch**2 / 4)
        if abs(self.lurch) > sd / 2:
            notes.append("The whole answer of f jumped under some probes. The range allows for it.")
        if refuted := bool(sure < -DISAGREEMENT * sd):
            notes.append(
                "SURE is far below zero, which no true loss can be: the declared sigma is too "
                "large. Check its units, and that it is an sd and not a variance."
            )
        scale = noise.unit**2
        band = Band(max(sure, 0), sd, sd, 2.5 * typical).scaled(scale)
        return Loss(
            band.center,
            scale * sure,
            None,
            scale * noise.trace,
            refuted=refuted,
            extents=(Extent((band,)),),
            notes=tuple(notes),
        )


def require_finite(value: float) -> None:
    if not math.isfinite(value):
        raise InputError("f returned NaN or an infinite value, at y or just beside it.")


def estimate_loss(
    f: Callable[[Any], Any],
    y: Any,
    sigma: Any = None,
    *,
    cov: Any = None,
    calls: int | None = None,
    divergence: Any = None,
    jvp: Callable[[Any, Any], Any] | None = None,
    rng: Any = 0,
) -> Loss:
    """Estimate ‖f(y) − θ‖² from y = θ + noise alone.

    Args:
        f: Any function from an array of y's shape to another. It is given floats.
        y: The noisy data.
        sigma: The noise's sd, as a number or one for each point; or "poisson" for counts.
        cov: In place of `sigma`, the covariance of y.ravel(): a matrix, a sparse matrix, a SciPy
            linear operator, or a function that multiplies by it.
        calls: The most calls to make to `f`.
        divergence: Σ ∂f_i/∂y_i, or one term for each point, or a function of y that gives either.
        jvp: A function (y, v) that gives the Jacobian of `f` at y times v.
        rng: The seed of the probes.
    """
    problem = Problem.of(y, sigma, cov, rng)
    trial = Trial(f, problem, jvp)
    if divergence is not None and calls is None:
        calls = 6  # Only the error bar needs probes then.
    probes = probing.choose(
        problem, None if calls is None or (jvp and calls < 3) else calls - 2, rng
    )
    traces, how = probes.traces(trial.responses(probes)), probes.describe()
    if jvp is not None:
        how = "Traces are from your Jacobian-vector products, which miss any jumps."
    if divergence is not None:
        traces = replace(traces, first=_given_trace(divergence, problem), probe_variance=0.0)
        how = "The divergence is yours, so it must include any jumps. Probes gave the error bar."
    trial.require_repeatable()
    return trial.loss(traces, [how])


def _given_trace(divergence: Any, problem: Problem) -> float:
    if callable(divergence):
        divergence = divergence(problem.y.reshape(problem.shape).copy())
    terms, noise = np.ravel(divergence).astype(float), problem.noise
    if noise.operator is not None or len(terms) not in (len(noise.sd), len(problem.y)):
        raise InputError(
            "One divergence serves only one sigma. With an sd for each point, give one term for "
            "each point; with cov, give jvp."
        )
    return float(np.sum(terms * noise.sd**2))
