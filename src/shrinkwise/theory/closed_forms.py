"""Marginals with elementary formulas."""

from dataclasses import dataclass, field

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import InputError, finite_number
from shrinkwise.theory.marginal import Piece, RadialMarginal, Shape


def non_negative(value: float, name: str) -> None:
    if finite_number(value, name) < 0:
        raise InputError(f"{name} must be 0 or more, not {value}.")


def harmonic_power(p: int) -> float:
    """The b at which ‖x‖^−2b is harmonic."""
    if finite_number(p, "p") < 3:
        raise InputError(f"This family needs p ≥ 3, not {p}.")
    return (p - 2) / 2


@dataclass(frozen=True)
class InversePowerMarginal(RadialMarginal):
    """m = (s/2 + a)^−b (Examples 1 and 3), whose factor is 1 − 2b/(s + 2a)."""

    p: int
    a: float
    b: float

    def __post_init__(self) -> None:
        super().__post_init__()
        non_negative(self.a, "a")
        non_negative(self.b, "b")

    @property
    def power_floor(self) -> tuple[float, float, float]:
        return self.b, 2 * self.a, self.b * np.log(2)

    def _base(self, s: Floats) -> Floats:
        base = s / 2 + self.a if self.b else np.ones(len(s))
        if not base.all():
            raise InputError("With a = 0 the marginal is infinite at x = 0. Leave that point out.")
        return base

    def shape(self, s: Floats) -> Shape:
        p, b, base = self.p, self.b, self._base(s)
        laplacian = b / base * (2 * b + 2 - p - 2 * (b + 1) * self.a / base)
        return Shape((base - b) / base, b / base, b / base**2, laplacian)

    def bilaplacian_of_s(self, s: Floats) -> Floats:
        # (3.2) in powers of a/(s/2 + a), where nothing cancels at large s.
        p, b, base = self.p, self.b, self._base(s)
        near, gap = self.a / base, p - 2 * b - 4
        inner = gap * (gap + 2) + 4 * (b + 2) * near * (gap + (b + 3) * near)
        return b * (b + 1) / base**2 * inner

    def log_marginal(self, s: Floats) -> Floats:
        return -self.b * np.log(self._base(s))

    def pieces(self) -> list[Piece]:
        from shrinkwise.theory.symbolic import exact, s

        return [Piece(0, None, 2 * exact(self.b) / (s + 2 * exact(self.a)))]


@dataclass(frozen=True)
class Flat(InversePowerMarginal):
    """m = 1: the estimate is x itself."""

    a: float = field(default=0, init=False, repr=False)
    b: float = field(default=0, init=False, repr=False)


@dataclass(frozen=True)
class JamesStein(InversePowerMarginal):
    """The harmonic m ∝ s^−(p−2)/2, whose factor is 1 − (p − 2)/s."""

    a: float = field(default=0, init=False, repr=False)
    b: float = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "b", harmonic_power(self.p))
        super().__post_init__()


@dataclass(frozen=True)
class NormalPrior(RadialMarginal):
    """θ ~ N(0, variance·I)."""

    p: int
    variance: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        non_negative(self.variance, "variance")

    @property
    def proper(self) -> bool:
        return True

    def shape(self, s: Floats) -> Shape:
        u = np.full(len(s), 1 / (1 + self.variance))
        return Shape(self.variance * u, u, 0 * u, normal_laplacian(self.p, s, u))

    def bilaplacian_of_s(self, s: Floats) -> Floats:
        return normal_bilaplacian(self.p, s, np.full(len(s), 1 / (1 + self.variance)))

    def log_marginal(self, s: Floats) -> Floats:
        return -s / (2 + 2 * self.variance)

    def pieces(self) -> list[Piece]:
        from shrinkwise.theory.symbolic import exact

        return [Piece(0, None, 1 / (1 + exact(self.variance)))]


def normal_laplacian(p: int, s: Floats, u: Floats) -> Floats:
    """Δm/m for m = exp(−us/2)."""
    return u * (s * u - p)


def normal_bilaplacian(p: int, s: Floats, u: Floats) -> Floats:
    excess = s * u - p
    return u * u * (excess * (excess - 4) - 2 * p)


@dataclass(frozen=True)
class PositivePart(RadialMarginal):
    """James–Stein with its factor clipped at 0: the rule of θ = 0 inside s = p − 2."""

    p: int

    def __post_init__(self) -> None:
        super().__post_init__()
        harmonic_power(self.p)

    @property
    def kinks(self) -> tuple[float, ...]:
        return (self.p - 2,)

    def shape(self, s: Floats) -> Shape:
        inner, edge = NormalPrior(self.p, 0).shape(s), self.p - 2
        return Shape(*np.where(s < edge, inner, JamesStein(self.p).shape(np.maximum(s, edge))))

    def bilaplacian_of_s(self, s: Floats) -> Floats:
        return np.where(s < self.p - 2, NormalPrior(self.p, 0).bilaplacian_of_s(s), 0)

    def log_marginal(self, s: Floats) -> Floats:
        edge = self.p - 2
        return np.maximum(edge - s, 0) / 2 + JamesStein(self.p).log_marginal(np.maximum(s, edge))

    def pieces(self) -> list[Piece]:
        inner, outer = NormalPrior(self.p, 0).pieces()[0], JamesStein(self.p).pieces()[0]
        return [inner._replace(high=self.p - 2), outer._replace(low=self.p - 2)]
