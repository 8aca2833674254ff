"""The search for quantiles of normal mixtures, which is most of the cost of an interval."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import ndtr, ndtri

from shrinkwise.core.arrays import Floats, Indices
from shrinkwise.core.laws import cantelli, solve_probit

ROUGH_LAST_STEP = 1e-2
ROUGH_CELLS = 3000  # With fewer components in all, a search in single precision saves nothing.
FAR_TAIL = 1e-3  # Beyond it, `quick_normal` has too few digits.
# The minimax fit of Φ(z) = (1 + tanh(z·P(z²)))/2. P's highest coefficient comes first.
_SERIES = (
    1.756281682e-09, -1.322664191e-07, 3.964774759e-06, -5.530632468e-05, -3.259472776e-05,
    0.0363330844, 0.7978849415,
)  # fmt: skip


def standard_quantiles(
    weights: Floats, means: Floats, sharpness: Floats, p: Floats, todo: Indices
) -> Floats:
    """Of rows with mean 0 and sd 1, whose components have the sds 1/`sharpness`.

    `p` holds each row's first level, then each row's second, and so on. Those `todo` are solved.
    """
    scores = target = ndtri(p)
    # Steps must end up small against the narrowest component, too.
    scale = np.tile((5 / sharpness.max(axis=0)).clip(0.02, 1), len(p) // max(weights.shape[1], 1))
    search = cantelli(0, 1, p), scale, todo
    central = np.all(np.minimum(p, 1 - p) >= FAR_TAIL)
    if central and weights.size > ROUGH_CELLS:
        # Single precision has few orders of magnitude, and is slow near their end.
        bounded = weights + 1e-15, means.clip(-1e15, 1e15), sharpness + 1e-15
        rough = partial(_probit, quick_normal, [part.astype(np.float32) for part in bounded])
        scores = solve_probit(rough, target, scores, *search, ROUGH_LAST_STEP)
    exact = partial(_probit, quick_normal if central else ndtr, [weights, means, sharpness])
    return solve_probit(exact, target, scores, *search)


def quick_normal(z: Floats) -> Floats:
    """Φ to within 3·10⁻⁸. NumPy's tanh is vectorised, so this takes a quarter of SciPy's time."""
    square = z * z
    result = square * _SERIES[0]
    for coefficient in _SERIES[1:-1]:
        result += coefficient
        result *= square
    result += _SERIES[-1]
    result *= z
    np.tanh(result, out=result)
    result += 1
    result *= 0.5
    return result


def _probit(
    normal: Callable[[Floats], Floats], parts: list[Floats], value: Floats, asked: Indices
) -> tuple[Floats, Floats]:
    """Φ⁻¹(P(θ ≤ value)) and its derivative."""
    rows = parts[0].shape[1]
    whole = len(asked) % rows == 0 and asked[-1] < len(asked)
    weights, means, sharpness = parts if whole else (part.take(asked % rows, 1) for part in parts)
    z = value.astype(means.dtype).reshape(-1, 1, means.shape[1]) - means
    z *= sharpness
    z.clip(-9, 9, out=z)
    below = np.einsum("lki,ki->li", normal(z), weights).ravel()
    z *= z
    z *= -0.5
    np.exp(z, out=z)
    z *= sharpness
    probit = ndtri(below.astype(float).clip(1e-200, 1 - 1e-16))
    return probit, np.einsum("lki,ki->li", z, weights).ravel() * np.exp(probit**2 / 2)
