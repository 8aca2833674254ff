"""The paper's thresholds for the inverse-power families."""

import numpy as np
from numpy.polynomial import Polynomial

from shrinkwise.core.errors import InputError
from shrinkwise.theory.closed_forms import harmonic_power


def lemma_3_1_bound(b: float) -> float:
    """(3.4): with a > 0, δ_u dominates δ_m when p is at least this."""
    return b + 1 + float(np.sqrt((b + 1) ** 2 + 8 * (b + 1) * (b + 2) ** 2 / (b * b + 3 * b + 4)))


def b0(p: int) -> float:
    """Lemma 3.2: with a = 0, δ_m dominates δ_u exactly for b between this and (p − 2)/2."""
    if p <= 4:
        raise InputError(f"b₀ exists for p > 4, not for p = {p}.")
    # A − B + C = (p − 2 − 2b)(2(b + 1)(p − 4 − 2b) − b(p − 2 − 2b)); b₀ is the second's root.
    return float(Polynomial([2 * (p - 4), p - 10, -2]).roots().real.max())


def maruyama_range(p: int) -> tuple[float, float]:
    """The b for which the prior ‖θ‖^−2b gives an admissible and minimax estimate of θ."""
    low = harmonic_power(p)
    return low, low + low / (p + 1)
