"""The working model's spreads by restricted maximum likelihood."""

import numpy as np
from scipy import linalg

from shrinkwise.arrays import Floats, weighted_quantile
from shrinkwise.errors import FitError
from shrinkwise.methods.structure.working import Correlated, Independent, Layout, Working

MAX_STEPS = 500
FAR_OUT = 15  # Robust standard deviations from the median, beyond which a row steers no centre.


def working_model(layout: Layout, spreads: Floats) -> Working:
    return (Independent if layout.cov is None else Correlated)(layout, spreads)


def fit_spreads(layout: Layout, start: Floats | None = None, tolerance: float = 1e-16) -> Working:
    """Newton's method with the average information, held to spreads ≥ 0."""
    if start is None:
        weight = 1 / (layout.variance[layout.used] + 1)
        x = layout.x[layout.used]
        spread = np.average((x - np.average(x, weights=weight)) ** 2, weights=weight)
        start = np.full(1 if layout.groups is None else 2, spread / 4)
    at = working_model(layout, start)
    # Restricted likelihood is a sum over rows, and so is its rounding error.
    tolerance = max(tolerance, 1e-18 * len(layout.x))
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
            trial = working_model(layout, np.maximum(at.spreads + step, 0))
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
        (at.score - working_model(at.layout, at.spreads + moves[k]).score) / moves[k, k]
        for k in free
    ]
    if len(free):
        result[free] = _solve(np.array(bends)[:, free], at.project(at.directions)[free])
    return at.times_noise(result)


def _solve(matrix: Floats, right: Floats) -> Floats:
    """Least squares, since groups of one row cannot tell the two spreads apart."""
    scale = (np.abs(matrix.diagonal()) + 1e-200) ** -0.5
    inverse = linalg.pinv(matrix * np.outer(scale, scale), rtol=1e-7) * np.outer(scale, scale)
    return inverse @ right


def ordinary_rows(x: Floats, variance: Floats) -> np.ndarray:
    """Rows that are not gross outliers."""
    weight = 1 / (variance + 1)
    low, middle, high = weighted_quantile(x, weight, [0.1, 0.5, 0.9])
    return np.abs(x - middle) < FAR_OUT * np.sqrt(((high - low) / 2.56) ** 2 + variance + 1)
