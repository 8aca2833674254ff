"""Integration over the mixing variance of a scale mixture, for many values of s at once."""

from collections.abc import Callable

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import FitError, InputError

DEPTH = 50  # The integrand is followed until it has fallen by e^50.
STRETCH = 20  # t = STRETCH·sinh(w/STRETCH) brings slow tails within reach of an even grid in w.
BATCH = 512

#: From nodes t and a column of s to the log integrand and the variance v.
Integrand = Callable[[Floats, Floats], tuple[Floats, Floats]]
#: From the posterior weights of the nodes, their v and a column of s to rows of statistics.
Statistics = Callable[[Floats, Floats, Floats], list[Floats]]


def integrate(integrand: Integrand, statistics: Statistics, s: Floats, reach: float) -> Floats:
    """The log integral over |t| < reach, then the statistics, with one column for each s.

    The trapezoid rule converges geometrically here, so the nodes double until half of them agree.
    """
    if len(s) > BATCH:
        parts = np.array_split(s, -(-len(s) // BATCH))
        return np.hstack([integrate(integrand, statistics, part, reach) for part in parts])
    with np.errstate(over="ignore", under="ignore", divide="ignore"):
        low, high = _bracket(integrand, s[:, None], STRETCH * np.arcsinh(reach / STRETCH))
        result, todo = np.empty((0, len(s))), np.arange(len(s))
        for intervals in (96 << doublings for doublings in range(8)):
            column = s[todo, None]
            _, logs, v = _evaluate(integrand, column, low[todo], high[todo], intervals)
            top = logs.max(axis=1)
            weights = np.exp(logs - top[:, None])
            total = weights.sum(axis=1)
            weights /= total[:, None]
            log_total = top + np.log(total * (high - low)[todo] / intervals)
            rows = np.array([log_total, *statistics(weights, v, column)])
            result = result if len(result) else np.empty((len(rows), len(s)))
            result[:, todo] = rows
            pooled = weights / (1 + v)
            todo = todo[~(_settled(pooled) & _settled(pooled * v) & _settled(weights))]
            if not len(todo):
                return result
    raise FitError("The mixing density is too rough to integrate. Give its edges as `support`.")


def _settled(terms: Floats) -> np.ndarray:
    total = terms.sum(axis=1)
    return np.abs(2 * terms[:, ::2].sum(axis=1) - total) <= 1e-7 * total


def _evaluate(
    integrand: Integrand, s: Floats, low: Floats, high: Floats, intervals: int
) -> tuple[Floats, Floats, Floats]:
    w = low[:, None] + (high - low)[:, None] * np.linspace(0, 1, intervals + 1)
    logs, v = integrand(STRETCH * np.sinh(w / STRETCH), s)
    return w, logs + np.log(np.cosh(w / STRETCH)), v


def _bracket(integrand: Integrand, s: Floats, reach: float) -> tuple[Floats, Floats]:
    """Zoom in on where the integrand is within e^DEPTH of its peak."""
    low, high = np.full(len(s), -reach), np.full(len(s), reach)
    todo, intervals = np.arange(len(s)), 32
    for _ in range(12):
        w, logs, _ = _evaluate(integrand, s[todo], low[todo], high[todo], intervals)
        top = logs.max(axis=1, keepdims=True)
        kept = logs >= top - DEPTH
        if not np.isfinite(top).all() or (np.abs(w) >= reach)[logs > top - DEPTH / 2].any():
            raise InputError(
                "This prior has no marginal: the integral over its variance diverges or is not a "
                "number. It must be finite near v = 0, and grow more slowly than v^(p/2 − 1)."
            )
        first = np.maximum(kept.argmax(axis=1) - 1, 0)
        last = np.minimum(intervals + 1 - kept[:, ::-1].argmax(axis=1), intervals)
        rows = np.arange(len(todo))
        low[todo], high[todo] = w[rows, first], w[rows, last]
        todo = todo[last - first < 6]
        if not len(todo):
            break
    return low, high
