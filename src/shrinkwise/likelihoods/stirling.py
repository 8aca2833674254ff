"""Gamma functions of counts in saddle-point form (Loader 2000), accurate however large they are.

With δ the error of Stirling's formula, log Γ(z) = (z − ½) log z − z + ½ log 2π + δ(z). In a ratio
of gamma functions the large terms then add up to deviances, which do not cancel.
"""

import numpy as np
from scipy.special import digamma, gammaln

from shrinkwise.core.arrays import Floats

SERIES_FROM = 8.0  # From here the series holds to 10⁻¹¹.
NEARLY_0 = 1e-40
_SERIES = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680])
_POWERS = np.array([1, 3, 5, 7])
_COEFFICIENTS = _SERIES, -_SERIES * _POWERS, _SERIES * _POWERS * (_POWERS + 1)


def _series(z: Floats, order: int) -> Floats:
    """z^order times that derivative of δ, for large z."""
    inverse = 1 / z
    square, (first, second, third, fourth) = inverse * inverse, _COEFFICIENTS[order]
    total = fourth * square
    for coefficient in (third, second):
        total += coefficient
        total *= square
    total += first
    total *= inverse
    return total


def _error(z: Floats, order: int) -> Floats:
    """z^order times that derivative of δ."""
    if z.min(initial=np.inf) >= SERIES_FROM:
        return _series(z, order)
    values, small = _series(np.maximum(z, SERIES_FROM), order), z < SERIES_FROM
    z = z[small]
    if order == 0:
        values[small] = gammaln(z) - (z - 0.5) * np.log(z) + z - 0.5 * np.log(2 * np.pi)
    elif order == 1:
        values[small] = z * (digamma(z) - np.log(z)) + 0.5
    else:  # SciPy's trigamma is slow, so climb to where the series holds.
        far = z + SERIES_FROM
        trigamma = (_series(far, 2) + 0.5 + far) / far**2
        for step in range(1, int(SERIES_FROM)):
            trigamma += 1 / (z + step) ** 2
        values[small] = z * z * trigamma + 0.5 - z
    return values


def remainder(shape: Floats, end: Floats, order: int = 0) -> Floats:
    """R = ½ log(shape/end) + δ(end) − δ(shape), or shape^order times its derivative.

    It is what log Γ(end) − log Γ(shape) has beyond its large terms. Both arguments move together.
    """
    ratio = shape / end
    if order == 0:
        return 0.5 * np.log(ratio) + _error(end, 0) - _error(shape, 0)
    half, ratio = (0.5, ratio) if order == 1 else (-0.5, ratio * ratio)
    return half + ratio * (_error(end, order) - half) - _error(shape, order)


def deviance(count: Floats, mean: Floats) -> Floats:
    """count·log(count/mean) + mean − count, which is the mean where the count is 0."""
    count = count + NEARLY_0
    ratio = mean / count
    logs = np.log(ratio)
    ratio -= 1
    ratio -= logs
    ratio *= count
    return ratio


def peak(count: Floats) -> Floats:
    """The log of a Poisson probability at its own mean: k log k − k − log k!."""
    positive = np.maximum(count, NEARLY_0)
    return -0.5 * np.log(2 * np.pi * positive) - _error(positive, 0)
