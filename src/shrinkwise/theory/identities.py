"""Unbiased estimates of loss risks and of their differences, as functions of x.

They come from Stein's lemma, so they need δ and γ twice differentiable, with finite risks.
"""

from typing import Any

import numpy as np

from shrinkwise.core.errors import InputError
from shrinkwise.theory.estimators import batched, vectors
from shrinkwise.theory.marginal import Marginal


def loss_risk_estimate(m: Marginal, delta: Any, x: Any) -> Any:
    """Theorem 2.1: its mean is the loss risk of δ."""
    unbiased = m.unbiased(x)
    of_unbiased = 2 * m.p + 4 * (unbiased - m.p + m.jacobian_square(x))
    if delta is m.unbiased:
        return of_unbiased
    if delta is m.posterior:
        return of_unbiased - unbiased_minus_posterior_estimate(m, x)
    _require_smooth(m)
    gap, along, laplacian = np.subtract(m.calculus(m.unbiased, x), m.calculus(delta, x))
    return of_unbiased + gap**2 + 4 * along + 2 * laplacian


def correction_estimate(m: Marginal, delta: Any, gamma: Any, x: Any) -> Any:
    """Corollary 2.1: its mean is the loss risk of δ + γ minus that of δ."""
    x = vectors(x, m.p)
    guess = batched(delta, m.p)(x.reshape(-1, m.p)).reshape(x.shape[:-1])
    value, along, laplacian = m.calculus(gamma, x)
    return value**2 - 2 * value * (m.unbiased(x) - guess) - 4 * along - 2 * laplacian


def posterior_correction_estimate(m: Marginal, gamma: Any, x: Any) -> Any:
    """(2.3): γ² − 2Δ(mγ)/m, for adding γ to δ_m."""
    return correction_estimate(m, m.posterior, gamma, x)


def unbiased_correction_estimate(m: Marginal, gamma: Any, x: Any) -> Any:
    """(2.4): γ² − 2Δγ − 4∇γ·∇m/m, for adding γ to δ_u."""
    return correction_estimate(m, m.unbiased, gamma, x)


def unbiased_minus_posterior_estimate(m: Marginal, x: Any) -> Any:
    """(2.5): η = (Δm/m)² − 2Δ²m/m. A negative mean favours δ_u."""
    _require_smooth(m)
    return (m.unbiased(x) - m.posterior(x)) ** 2 - 2 * m.bilaplacian(x)


def _require_smooth(m: Marginal) -> None:
    if getattr(m, "kinks", ()):
        raise InputError(f"{m!r} has a kink, so this identity fails for it. Use theory.loss_risk.")
