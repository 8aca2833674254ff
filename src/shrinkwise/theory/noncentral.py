"""The law of r = ‖X‖ and, given r, of the cosine between X and θ (von Mises–Fisher).

Both come from the Bessel function I_ν(κ), with ν = p/2 − 1 and κ = r‖θ‖. SciPy's underflows at
large ν, so this uses the power series when R = √(ν² + κ²) is small, and Debye's expansion if not.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial
from scipy.special import gammaln

from shrinkwise.core.arrays import Floats

DEBYE_FROM = 22.0
DEBYE_TERMS = 12
SERIES_TERMS = 44


class Noncentral(NamedTuple):
    log_density: Floats  # Of r, up to a constant for each θ.
    cosine: Floats  # Its mean.
    sine_squared: Floats  # 1 − cosine².
    cosine_variance: Floats


def law(p: int, r: Floats, norm: Floats) -> Noncentral:
    nu, kappa = p / 2 - 1, r * norm
    small = nu * nu + kappa * kappa < DEBYE_FROM**2
    parts = np.empty((4, len(kappa)))
    parts[:, small] = _series(nu, kappa[small])
    parts[:, ~small] = _debye(nu, kappa[~small])
    parts[0] += (p - 1) * np.log(r / np.sqrt(norm * norm + p)) - (r - norm) ** 2 / 2
    return Noncentral(*parts)


def _series(nu: float, kappa: Floats) -> list[Floats]:
    k = np.arange(1, SERIES_TERMS)
    terms = np.cumprod(np.append(1, 1 / (k * (nu + k))))
    next_terms = terms / (nu + 1 + np.append(0, k))
    total, next_total = _polynomials(np.array([terms, next_terms]), kappa**2 / 4)
    ratio = next_total / (2 * total)  # The mean cosine over κ.
    cosine = kappa * ratio
    log_scaled = np.log(total) - nu * np.log(2) - gammaln(nu + 1) - kappa
    return [log_scaled + _offset(nu), cosine, 1 - cosine**2, 1 - cosine**2 - (2 * nu + 1) * ratio]


def _offset(nu: float) -> float:
    """A constant that keeps the log density small at large ν."""
    return float(nu * np.log(2 * nu + 2))


def _debye(nu: float, kappa: Floats) -> list[Floats]:
    big = np.hypot(nu, kappa)
    least = max(nu, DEBYE_FROM)
    total, first, second = _polynomials(_debye_coefficients(nu), least / big)
    # E = log(total) − ½ log R, and its derivatives in R.
    slope = -(first / total + 0.5) / big
    curve = (second / total - (first / total) ** 2 + 0.5) / big**2
    excess = nu * nu / (big + kappa)  # R − κ.
    log_scaled = excess - nu * np.log((nu + big) / (2 * nu + 2))
    log_scaled += np.log(total / np.sqrt(2 * np.pi * big))
    cosine = kappa / (nu + big) + kappa * slope / big
    deficit = (nu + excess) / (nu + big) - kappa * slope / big  # 1 − cosine.
    variance = nu / (big * (nu + big)) + nu * nu * slope / big**3 + (kappa / big) ** 2 * curve
    return [log_scaled, cosine, deficit * (1 + cosine), variance]


def _polynomials(coefficients: Floats, x: Floats) -> Floats:
    powers = np.ones((coefficients.shape[1], len(x)))
    for k in range(1, len(powers)):
        np.multiply(powers[k - 1], x, out=powers[k])
    return coefficients @ powers


@lru_cache(maxsize=16)
def _debye_coefficients(nu: float) -> Floats:
    """S = Σ u_k(ν/R)/ν^k, −R S′ and R² S″, as polynomials in max(ν, DEBYE_FROM)/R."""
    least = max(nu, DEBYE_FROM)
    coefficients = np.zeros(3 * DEBYE_TERMS + 1)
    for k, u in enumerate(_debye_polynomials()):
        powers = np.arange(k, len(u))
        coefficients[powers] += u[k:] * (nu / least) ** (powers - k) / least**k
    n = np.arange(len(coefficients))
    return np.array([coefficients, n * coefficients, n * (n + 1) * coefficients])


@cache
def _debye_polynomials() -> list[Floats]:
    t, u = Polynomial([0, 1]), [Polynomial([1])]
    for _ in range(DEBYE_TERMS):
        u.append(t**2 * (1 - t**2) * u[-1].deriv() / 2 + ((1 - 5 * t**2) * u[-1]).integ() / 8)
    return [polynomial.coef.astype(float) for polynomial in u]
