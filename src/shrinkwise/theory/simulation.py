"""Risks by simulation, for any marginal and any loss estimator."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkwise.core.errors import InputError
from shrinkwise.theory.estimators import MOST_CELLS, batched, vectors
from shrinkwise.theory.marginal import Marginal


@dataclass(frozen=True)
class Simulated:
    """Means over the draws, each with its standard error."""

    risk: float
    risk_se: float
    loss_risk: float
    loss_risk_se: float


def simulate(
    m: Marginal, theta: Any, delta: Any = None, *, draws: int = 100_000, rng: Any = 0
) -> Simulated:
    """The risk of m's estimate at the vector θ, and the loss risk of δ (by default δ_u)."""
    theta = vectors(theta, m.p)
    if theta.ndim != 1 or draws < 2:
        raise InputError("Pass one vector θ and at least 2 draws.")
    guess = batched(m.unbiased if delta is None else delta, m.p)
    generator, at_once = np.random.default_rng(rng), max(1, MOST_CELLS // m.p)
    parts = []
    for start in range(0, draws, at_once):
        x = theta + generator.standard_normal((min(at_once, draws - start), m.p))
        loss = np.sum((m.estimate(x) - theta) ** 2, axis=1)
        parts.append([loss, (guess(x) - loss) ** 2])
    values = np.hstack(parts)
    means, errors = values.mean(axis=1), values.std(axis=1, ddof=1) / np.sqrt(draws)
    return Simulated(*np.column_stack([means, errors]).ravel().tolist())
