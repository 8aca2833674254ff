"""Priors θ | v ~ N(0, vI) with a density g(v), which need not have a finite integral.

With u = 1/(1 + v), m = ∫ u^(p/2) exp(−us/2) g(v) dv, and the shrinkage is the posterior mean of u.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from scipy.special import expit, gammaln, log_expit, logsumexp, softmax

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import InputError, finite_number
from shrinkwise.theory import mixing
from shrinkwise.theory.closed_forms import (
    harmonic_power,
    non_negative,
    normal_bilaplacian,
    normal_laplacian,
)
from shrinkwise.theory.marginal import RadialMarginal, Shape


def _mean(weights: Floats, values: Floats) -> Floats:
    return np.einsum("ij,ij->i", *np.broadcast_arrays(weights, values))


class _Mixture(RadialMarginal):
    @abstractmethod
    def _integrate(self, s: Floats) -> Floats:
        """log m, then the rows of `_statistics`."""

    def _statistics(self, weights: Floats, v: Floats, s: Floats) -> list[Floats]:
        u = 1 / (1 + v)
        shrinkage = _mean(weights, u)
        bend = _mean(weights, (u - shrinkage[:, None]) ** 2)
        return [_mean(weights, v * u), shrinkage, bend, *self._laplacians(weights, v, u, s)]

    def _laplacians(self, weights: Floats, v: Floats, u: Floats, s: Floats) -> list[Floats]:
        return [_mean(weights, f(self.p, s, u)) for f in (normal_laplacian, normal_bilaplacian)]

    def _at(self, s: Floats) -> Floats:
        return _recall(self, np.asarray(s, dtype=float).tobytes()).copy()

    def shape(self, s: Floats) -> Shape:
        return Shape(*self._at(s)[1:5])

    def bilaplacian_of_s(self, s: Floats) -> Floats:
        return self._at(s)[5]

    def log_marginal(self, s: Floats) -> Floats:
        return self._at(s)[0]


@lru_cache(maxsize=2)
def _recall(m: _Mixture, s: bytes) -> Floats:
    """A rule and its loss estimators are usually asked for at the same points."""
    return m._integrate(np.frombuffer(s))


class _PowerMixture(_Mixture):
    """g(v) = v^α (1 + v)^β exp(−γ/v)."""

    @property
    @abstractmethod
    def _powers(self) -> tuple[float, float, float]: ...

    def _integrate(self, s: Floats) -> Floats:
        return mixing.integrate(self._integrand, self._statistics, s, reach=1e12)

    def _integrand(self, t: Floats, s: Floats) -> tuple[Floats, Floats]:
        alpha, beta, gamma = self._powers
        v = np.exp(np.clip(t, -300, 300))
        soft = np.log1p(np.minimum(v, 1 / v))
        log_u, log_rest = -np.maximum(t, 0) - soft, np.minimum(t, 0) - soft
        logs = (alpha + 1) * log_rest + (self.p / 2 - alpha - 1 - beta) * log_u
        return logs - s / (2 + 2 * v) - gamma / v, v

    def _laplacians(self, weights: Floats, v: Floats, u: Floats, s: Floats) -> list[Floats]:
        # Δ acts on a normal density as 2∂/∂v. Where the posterior is clear of v = 0, moving that
        # derivative onto g avoids a cancellation that grows with p.
        alpha, beta, gamma = self._powers
        clear, inverse = v[:, 0] > 1e-3, 1 / np.maximum(v, 1e-3)
        slope = inverse * (alpha + gamma * inverse) + beta * u
        curve = slope**2 - inverse**2 * (alpha + 2 * gamma * inverse) - beta * u * u
        by_parts = [-2 * _mean(weights, slope), 4 * _mean(weights, curve)]
        return list(np.where(clear, by_parts, super()._laplacians(weights, v, u, s)))


@dataclass(frozen=True)
class InversePowerPrior(_PowerMixture):
    """π(θ) = (‖θ‖²/2 + a)^−b (Examples 2 and 4)."""

    p: int
    a: float
    b: float

    def __post_init__(self) -> None:
        super().__post_init__()
        non_negative(self.a, "a")
        if finite_number(self.b, "b") <= 0:
            raise InputError(f"b must be above 0, not {self.b}. For b = 0 use the flat marginal.")
        if self.a == 0 and self.b >= self.p / 2:
            raise InputError(
                f"With a = 0 and b = {self.b:g} the prior is not integrable near θ = 0, so it has "
                f"no marginal. Take b below p/2 = {self.p / 2:g}, or a above 0."
            )

    @property
    def proper(self) -> bool:
        return self.b > self.p / 2

    @property
    def power_floor(self) -> tuple[float, float, float]:
        # Jensen's inequality, since m(x) is the mean of π under N(x, I).
        return self.b, self.p + 2 * self.a, self.b * np.log(2)

    @property
    def _powers(self) -> tuple[float, float, float]:
        return self.p / 2 - self.b - 1, 0, self.a

    def log_marginal(self, s: Floats) -> Floats:
        return super().log_marginal(s) - gammaln(self.b)


@dataclass(frozen=True)
class HarmonicPrior(InversePowerPrior):
    """Stein's prior π(θ) ∝ ‖θ‖^−(p−2)."""

    a: float = field(default=0, init=False, repr=False)
    b: float = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "b", harmonic_power(self.p))
        super().__post_init__()


@dataclass(frozen=True)
class StrawdermanPrior(_PowerMixture):
    """u has density ∝ u^−a on (0, 1). It is proper for a < 1, and minimax for a ≥ 3 − p/2."""

    p: int
    a: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if finite_number(self.a, "a") >= self.p / 2 + 1:
            raise InputError(f"This prior has no marginal. Take a below {self.p / 2 + 1:g}.")

    @property
    def proper(self) -> bool:
        return self.a < 1

    @property
    def _powers(self) -> tuple[float, float, float]:
        return 0, self.a - 2, 0


@dataclass(frozen=True)
class ScaleMixture(_Mixture):
    """Any scale mixture. `log_density` maps an array of v to log g(v), smooth inside `support`."""

    p: int
    log_density: Callable[[Floats], Floats]
    support: tuple[float, float] = (0.0, np.inf)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "support", tuple(self.support))
        if not 0 <= self.support[0] < self.support[1]:
            raise InputError(f"support must have 0 ≤ low < high, not {self.support}.")
        self.shape(np.zeros(1))  # m is largest at 0, so this refuses a prior with no marginal.

    @property
    def proper(self) -> bool:
        return self.support[1] < np.inf

    def _integrate(self, s: Floats) -> Floats:
        result = mixing.integrate(self._integrand, self._statistics, s, reach=700)
        result[0] -= s / (2 + 2 * self.support[1])
        return result

    def _integrand(self, t: Floats, s: Floats) -> tuple[Floats, Floats]:
        low, high = self.support
        if high == np.inf:
            v, log_step = low + np.exp(t), t
            above_least = 1 / (1 + v)
        else:
            v = low + (high - low) * expit(t)
            log_step = np.log(high - low) + log_expit(t) + log_expit(-t)
            above_least = (high - low) * expit(-t) / ((1 + v) * (1 + high))
        inside = np.clip(v, np.nextafter(low, high), np.nextafter(high, low))
        logs = self.log_density(inside) + log_step - self.p / 2 * np.log1p(v)
        return logs - s / 2 * above_least, v


@dataclass(frozen=True)
class DiscreteScaleMixture(_Mixture):
    """θ ~ Σ weights[k]·N(0, variances[k]·I)."""

    p: int
    variances: Sequence[float]
    weights: Sequence[float]

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("variances", "weights"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
            for value in getattr(self, name):
                non_negative(value, f"Each of the {name}")
        if len(self.variances) != len(self.weights) or not any(self.weights):
            raise InputError("Give one weight for each variance, not all of them 0.")

    @property
    def proper(self) -> bool:
        return True

    def _integrate(self, s: Floats) -> Floats:
        v, weights = np.array([self.variances, self.weights])[:, np.greater(self.weights, 0)]
        logs = np.log(weights) - self.p / 2 * np.log1p(v) - s[:, None] / (2 + 2 * v)
        statistics = self._statistics(softmax(logs, axis=1), v[None], s[:, None])
        return np.array([logsumexp(logs, axis=1), *statistics])
