"""The working model's spreads by restricted maximum likelihood."""

import numpy as np
from scipy import linalg

from shrinkwise.context.working import Correlated, Independent, Working, WorkingRows
from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import FitError

MAX_STEPS = 500


def working_model(rows: WorkingRows, spreads: Floats) -> Working:
    return (Independent if rows.cov is None else Correlated)(rows, spreads)


def fit_spreads(
    rows: WorkingRows, start: Floats | None = None, tolerance: float = 1e-16
) -> Working:
    """Newton's method with the average information, held to spreads ≥ 0."""
    if start is None:
        weight = 1 / (rows.variance[rows.used] + 1)
        x = rows.x[rows.used]
        spread = np.average((x - np.average(x, weights=weight)) ** 2, weights=weight)
        start = np.full(1 if rows.groups is None else 2, spread / 4)
    at = working_model(rows, start)
    # Restricted likelihood is a sum over rows, and so is its rounding error.
    tolerance = max(tolerance, 1e-18 * len(rows.x))
    for _ in range(MAX_STEPS):
        score, information = at.score, average_information(at)
        free = (at.spreads > 0) | (score > 0)
        step = np.zeros(len(score))
        step[free] = _solve(information[np.ix_(free, free)], score[free])
        if (blocked := (at.spreads == 0) & (step < 0)).any():
            step = np.where(blocked, 0, score / information.diagonal())
        if score @ step < tolerance:
            return at
        for _ in range(40):
            trial = working_model(rows, np.maximum(at.spreads + step, 0))
            rising = trial.score @ (trial.spreads - at.spreads) > -0.5 * score @ step
            if rising and trial.restricted > at.restricted - 1e-9 * abs(at.restricted):
                break
            step /= 2
        else:
            return at  # No step gains, so what is left of the score is rounding error.
        at = trial
    raise FitError("The spreads did not converge. Use fewer covariates, and report this.")


def average_information(at: Working) -> Floats:
    """Floored, since rows that agree exactly would otherwise seem to say nothing."""
    information = at.project(at.directions) @ at.directions.T / 2
    floor = 1e-3 * np.square(at.traces) / len(at.x)
    return information + np.diag(np.maximum(floor - information.diagonal(), 1e-9 * floor))


def spreads_by_x(at: Working, errors: Floats) -> Floats:
    """(∂spreads/∂x)Σ, by implicit differentiation of the score. It is 0 at a boundary."""
    free, result = np.flatnonzero(at.spreads > 0), np.zeros(at.directions.shape)
    moves = 1e-5 * np.diag(errors)
    bends = [
        (at.score - working_model(at.rows, at.spreads + moves[k]).score) / moves[k, k] for k in free
    ]
    if len(free):
        result[free] = _solve(np.array(bends)[:, free], at.project(at.directions)[free])
    return at.times_noise(result)


def _solve(matrix: Floats, right: Floats) -> Floats:
    """Least squares, since groups of one row cannot tell the two spreads apart."""
    scale = (np.abs(matrix.diagonal()) + 1e-200) ** -0.5
    inverse = linalg.pinv(matrix * np.outer(scale, scale), rtol=1e-7) * np.outer(scale, scale)
    return inverse @ right
