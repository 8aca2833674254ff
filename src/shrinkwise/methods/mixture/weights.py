"""The mixture weights for fixed components: a concave problem, by a primal-dual interior method.

It maximises Σ count·log(π·L) − n(Σπ − 1) + Σ a (log(nπ/a) + 1) over π > 0, where a holds the
pseudo-counts. A component far from all rows adds exactly 0 to that, so it does not matter how far a
grid extends.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.linalg.lapack import dposv

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import FitError
from shrinkwise.core.threads import in_threads

MAX_STEPS = 300
THREAD_CELLS = 1 << 18
CENTERING = 0.1  # Each step aims at this share of the current duality gap.
# A large Hessian serves again until some row's log marginal has moved by `STALE`.
REUSED_CELLS, STALE, PATIENCE = 20_000, 0.5, 30


@dataclass(frozen=True)
class Weights:
    """The optimum. `information` is minus the Hessian in relative changes of the weights."""

    values: Floats
    objective: float
    marginal: Floats
    information: Floats


def fit_weights(
    likelihood: Floats, count: Floats, pseudo: Floats, start: Floats | None, tolerance: float
) -> Weights:
    """Stops when Newton's decrement is below `tolerance`, and no weight would gain by growing."""
    n, size = count.sum(), len(pseudo)
    if size == 1:
        weights = (n + pseudo) / n
        penalty = pseudo @ np.log(n * weights / pseudo)
        objective = float(count @ np.log(marginal := weights @ likelihood) + penalty)
        return Weights(weights, objective, marginal, (n + pseudo)[None])
    weights = _first_guess(likelihood, count, pseudo) if start is None else start
    # Each weight times its dual variable. At the optimum these are the pseudo-counts.
    held = np.maximum(pseudo, 0.5 * n**0.5 / size) if start is None else pseudo
    marginal, nearly = weights @ likelihood, False
    gram, seen = _gram(likelihood, count, marginal), marginal
    for steps in range(MAX_STEPS):
        reuse = likelihood.size > REUSED_CELLS and not nearly and steps < PATIENCE
        if steps and not (reuse and np.abs(np.log(marginal / seen)).max() < STALE):
            gram, seen = _gram(likelihood, count, marginal), marginal
        target = np.maximum(pseudo, CENTERING / size * np.maximum(held - pseudo, 0).sum())
        gradient = weights * (likelihood @ (count / marginal) - n) + target
        information = gram * weights
        information *= weights[:, None]
        step = _solve(information, held, gradient)
        decrement, exact = float(gradient @ step), seen is marginal
        dual_step = target / held - 1 - step
        length, move = _within_bounds(step), weights * step
        change = move @ likelihood
        while length > 1e-12 and decrement > 1e-3:
            gain = count @ np.log1p(length * change / marginal) - n * length * move.sum()
            if gain + target @ np.log1p(length * step) >= 1e-4 * length * decrement:
                break
            length /= 2
        growth = 1 + length * step
        weights, marginal = weights * growth, marginal + length * change
        held = held * growth * (1 + _within_bounds(dual_step) * dual_step)
        nearly = decrement < max(tolerance**0.5, tolerance) and abs(held / pseudo - 1).max() < 0.01
        if nearly and exact and decrement < tolerance:
            penalty = pseudo @ (np.log(n * weights / pseudo) + 1) - n * (weights.sum() - 1)
            information.flat[:: size + 1] += pseudo
            return Weights(
                weights, float(count @ np.log(marginal) + penalty), marginal, information
            )
    raise FitError("The prior's weights did not converge. Try a simpler method, and report this.")


def _gram(likelihood: Floats, count: Floats, marginal: Floats) -> Floats:
    scale, step = np.sqrt(count) / marginal, THREAD_CELLS // len(likelihood)

    def of_run(start: int) -> Floats:
        scaled = likelihood[:, start : start + step] * scale[start : start + step]
        return scaled @ scaled.T

    return reduce(np.add, in_threads(of_run, range(0, len(count), step)))


def _first_guess(likelihood: Floats, count: Floats, pseudo: Floats) -> Floats:
    """A few steps of EM, which are cheap and put the mass near the rows."""
    weights, n = np.ones(len(pseudo)), count.sum()
    shares, floor = count / n, np.maximum(pseudo, 0.2 / len(pseudo)) / n
    for _ in range(12):
        weights = weights * (likelihood @ (shares / (weights @ likelihood))) + floor
    return weights


def _within_bounds(relative_step: Floats) -> float:
    return 0.995 / max(-float(relative_step.min()), 0.995)


def _solve(matrix: Floats, diagonal: Floats, right: Floats) -> Floats:
    system = matrix.copy()
    own = system.ravel()[:: len(system) + 1]
    own *= 1 + 1e-13
    own += diagonal
    return solve_positive(system.T, right)


def solve_positive(matrix: Floats, right: Floats) -> Floats:
    _, solution, failed = dposv(matrix, right)
    if failed:
        raise FitError("The prior's weights are singular. Try a simpler method, and report this.")
    return solution
