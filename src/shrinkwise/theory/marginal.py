"""A marginal m, and what follows from it: the estimate and its two loss estimators."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import InputError
from shrinkwise.theory.estimators import Radial, as_radial, through_norm, vectors

LARGEST_P = 10**7


class Marginal(ABC):
    """A marginal or pseudo-marginal. Every function takes one vector or a batch of them."""

    p: int

    def __post_init__(self) -> None:
        if not isinstance(self.p, Integral) or not 1 <= self.p <= LARGEST_P:
            raise InputError(f"p must be a whole number from 1 to {LARGEST_P:,}, not {self.p!r}.")

    @abstractmethod
    def estimate(self, x: Any) -> Floats:
        """φ = x + ∇m/m (1.3)."""

    @property
    @abstractmethod
    def unbiased(self) -> Callable[[Any], Any]:
        """δ_u = p + 2Δm/m − ‖∇m‖²/m² (1.5)."""

    @property
    @abstractmethod
    def posterior(self) -> Callable[[Any], Any]:
        """δ_m = p + Δm/m − ‖∇m‖²/m² (1.6)."""

    @abstractmethod
    def bilaplacian(self, x: Any) -> Any:
        """Δ²m/m."""

    @abstractmethod
    def jacobian_square(self, x: Any) -> Any:
        """tr J_g², where g = φ − x."""

    @abstractmethod
    def calculus(self, function: Any, x: Any) -> tuple[Any, Any, Any]:
        """(f, g·∇f, Δf) at x."""


class Shape(NamedTuple):
    """A radial rule at each s. Its Jacobian is factor·I + bend·xxᵀ."""

    factor: Floats  # φ = factor · x.
    shrinkage: Floats  # 1 − factor, held apart so that each is accurate when small.
    bend: Floats
    laplacian: Floats  # Δm/m.


class Piece(NamedTuple):
    """The exact shrinkage for s between two ends; `high` is None for infinity."""

    low: Any
    high: Any
    shrinkage: Any


class RadialMarginal(Marginal):
    """A marginal that depends on s = ‖x‖² alone."""

    @property
    def proper(self) -> bool:
        """Whether m is known to come from a proper prior."""
        return False

    @property
    def kinks(self) -> tuple[float, ...]:
        """The values of s where the rule is not smooth."""
        return ()

    @property
    def power_floor(self) -> tuple[float, float, float] | None:
        """(c, a, log K), if it is proved that m ≥ K (s + a)^−c with equality as s → ∞."""
        return None

    def pieces(self) -> list[Piece]:
        """Empty where there is no closed form."""
        return []

    @abstractmethod
    def shape(self, s: Floats) -> Shape: ...

    @abstractmethod
    def bilaplacian_of_s(self, s: Floats) -> Floats: ...

    @abstractmethod
    def log_marginal(self, s: Floats) -> Floats: ...

    def factor(self, x: Any) -> Any:
        """The number by which the estimate multiplies x."""
        return through_norm(lambda s: self.shape(s).factor, x, self.p)

    def estimate(self, x: Any) -> Floats:
        return np.expand_dims(self.factor(x), -1) * vectors(x, self.p)

    @cached_property
    def unbiased(self) -> Radial:
        return self._loss_estimator(unbiased=True)

    @cached_property
    def posterior(self) -> Radial:
        return self._loss_estimator(unbiased=False)

    def _loss_estimator(self, unbiased: bool) -> Radial:
        def of_s(s: Floats) -> Floats:
            shape = self.shape(s)
            return self.p * shape.factor + s * shape.bend + unbiased * shape.laplacian

        def expression() -> Any:
            pieces = self.pieces()
            return exact_loss(pieces[0].shrinkage, self.p, unbiased) if len(pieces) == 1 else None

        return Radial(of_s, self.p).known_as(expression)

    def bilaplacian(self, x: Any) -> Any:
        return through_norm(self.bilaplacian_of_s, x, self.p)

    def jacobian_square(self, x: Any) -> Any:
        def of_s(s: Floats) -> Floats:
            shape = self.shape(s)
            return (self.p - 1) * shape.shrinkage**2 + (s * shape.bend - shape.shrinkage) ** 2

        return through_norm(of_s, x, self.p)

    def calculus(self, function: Any, x: Any) -> tuple[Any, Any, Any]:
        radial = as_radial(function, self.p)
        norms = np.sum(vectors(x, self.p) ** 2, axis=-1)
        s = np.ravel(norms)
        first, second = radial.derivatives(s, self.p)
        along = -2 * self.shape(s).shrinkage * s * first
        parts = np.array([radial.of_s(s), along, 4 * s * second + 2 * self.p * first])
        value, along, laplacian = parts.reshape(3, *np.shape(norms))
        return value, along, laplacian


def exact_loss(shrinkage: Any, p: int, unbiased: bool) -> Any:
    """δ_u or δ_m as an expression in s."""
    from shrinkwise.theory.symbolic import s

    posterior = p * (1 - shrinkage) - 2 * s * shrinkage.diff(s)
    return s * shrinkage**2 + 2 * posterior - p if unbiased else posterior


def require_radial(m: Any) -> RadialMarginal:
    if not isinstance(m, RadialMarginal):
        raise InputError(f"This needs a radial marginal, not {m!r}. Otherwise use theory.simulate.")
    return m
