"""The working model x = Xb + (group effect) + u + noise, with all of its parts normal.

Its variances are `spreads`: that of u, then that of the group effects if there are groups.
P is the matrix of restricted likelihood, V⁻¹ − V⁻¹X(XᵀV⁻¹X)⁻¹XᵀV⁻¹.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from shrinkwise.arrays import Floats, Indices, Mask, column_dots

LEAST_SLACK = 1e-10  # 1 − leverage. A row with none left is its own centre.


@dataclass(frozen=True)
class Layout:
    """Rows in standard units. Those not `used` get a centre but do not steer it."""

    x: Floats
    variance: Floats
    used: Mask
    design: Floats
    groups: Indices | None
    cov: Floats | None = None

    def by_group(self, values: Floats) -> Floats:
        """Sums within groups, along the last axis."""
        assert self.groups is not None
        sums = [np.bincount(self.groups, row) for row in np.atleast_2d(values)]
        return np.reshape(sums, (*values.shape[:-1], self.groups.max() + 1))


@dataclass(frozen=True)
class Cavity:
    """Each row as the others see it: residual = u + N(0, noise).

    Given u, θ = base + gain·u + N(0, rest).
    """

    residual: Floats
    noise: Floats
    base: Floats
    gain: Floats
    rest: Floats

    @classmethod
    def about(
        cls, center: Floats, center_variance: Floats, x: Floats, variance: Floats
    ) -> "Cavity":
        """For independent noise. A missing row has infinite variance."""
        gain = 1 / (1 + center_variance / variance)
        own = np.where(np.isfinite(variance), center_variance / (variance + center_variance) * x, 0)
        noise = variance + center_variance
        return cls(x - center, noise, own + gain * center, gain, gain * center_variance)


class Working(ABC):
    """The model at given spreads."""

    def __init__(self, layout: Layout, spreads: Floats) -> None:
        self.layout, self.spreads = layout, spreads
        self.x = np.where(layout.used, layout.x, 0)

    @abstractmethod
    def solve(self, values: Floats) -> Floats:
        """V⁻¹ applied to each row of `values`."""

    @property
    @abstractmethod
    def log_determinant(self) -> float: ...

    @property
    @abstractmethod
    def traces(self) -> list[float]:
        """tr(V⁻¹ ∂V/∂spread), for each spread."""

    @abstractmethod
    def cavity(self) -> Cavity: ...

    @abstractmethod
    def responses(self) -> tuple[Floats, Floats]:
        """The diagonals of (∂base/∂x)Σ and of (∂residual/∂x)Σ."""

    @abstractmethod
    def pull_back(self, values: Floats) -> Floats:
        """Each row of `values` times (∂residual/∂x)Σ."""

    @abstractmethod
    def times_noise(self, values: Floats) -> Floats: ...

    @cached_property
    def _solved_design(self) -> Floats:
        return self.solve(self.layout.design)

    @cached_property
    def root(self) -> Floats:
        """R, where RᵀR is the covariance of the coefficients."""
        lower = linalg.cholesky(self._solved_design @ self.layout.design.T, lower=True)
        return linalg.solve_triangular(lower, np.eye(len(lower)), lower=True)

    @cached_property
    def whitened(self) -> Floats:
        """R XᵀV⁻¹."""
        return self.root @ self._solved_design

    @property
    def coefficients(self) -> Floats:
        return self.root.T @ (self.whitened @ self.x)

    def project(self, values: Floats) -> Floats:
        """P applied to each row of `values`."""
        return self.solve(values) - (values @ self.whitened.T) @ self.whitened

    @cached_property
    def projected(self) -> Floats:
        return self.project(self.x)

    @property
    def log_likelihood(self) -> float:
        constant = self.layout.used.sum() * np.log(2 * np.pi)
        return float(-(constant + self.log_determinant + self.x @ self.projected) / 2)

    @property
    def restricted(self) -> float:
        return self.log_likelihood + float(np.log(self.root.diagonal()).sum())

    @cached_property
    def directions(self) -> Floats:
        """(∂V/∂spread)Px, for each spread."""
        if self.layout.groups is None:
            return self.projected[None]
        return np.array([self.projected, self.layout.by_group(self.projected)[self.layout.groups]])

    @property
    def score(self) -> Floats:
        """The gradient of the restricted likelihood in the spreads."""
        used_up = [np.sum(self.whitened**2)]
        if self.layout.groups is not None:
            used_up.append(np.sum(self.layout.by_group(self.whitened) ** 2))
        return (self.directions @ self.projected - np.subtract(self.traces, used_up)) / 2


class Independent(Working):
    """With independent noise, everything takes O(n) by sums within groups."""

    def __init__(self, layout: Layout, spreads: Floats) -> None:
        super().__init__(layout, spreads)
        self.w = np.where(layout.used, 1 / (spreads[0] + layout.variance), 0)
        if layout.groups is not None:
            self.group_precision = layout.by_group(self.w)
            self.group_variance = spreads[1] / (1 + spreads[1] * self.group_precision)

    def group_means(self, values: Floats) -> Floats:
        """The posterior means of the group effects in `values`."""
        return self.group_variance * self.layout.by_group(self.w * values)

    def _within(self, values: Floats) -> Floats:
        groups = self.layout.groups
        return values if groups is None else values - self.group_means(values)[..., groups]

    def solve(self, values: Floats) -> Floats:
        return self.w * self._within(values)

    @property
    def log_determinant(self) -> float:
        total = -np.log(self.w[self.layout.used]).sum()
        if self.layout.groups is not None:
            total += np.log1p(self.spreads[1] * self.group_precision).sum()
        return float(total)

    @property
    def traces(self) -> list[float]:
        if self.layout.groups is None:
            return [self.w.sum()]
        own = self.w.sum() - self.group_variance @ self.layout.by_group(self.w**2)
        return [own, np.sum(self.group_precision / (1 + self.spreads[1] * self.group_precision))]

    @cached_property
    def center_factor(self) -> Floats:
        """The centres' errors that come from the coefficients, as independent directions."""
        return self.root @ self._within(self.layout.design)

    @property
    def group_loading(self) -> Floats:
        """The sd of the centres' errors that come from each row's own group effect."""
        groups = self.layout.groups
        return np.zeros(len(self.x)) if groups is None else np.sqrt(self.group_variance)[groups]

    @cached_property
    def center(self) -> Floats:
        return self.x - self._within(self.x - self.coefficients @ self.layout.design)

    @cached_property
    def center_variance(self) -> Floats:
        return column_dots(self.center_factor, self.center_factor) + self.group_loading**2

    @property
    def _slack(self) -> Floats:
        return np.maximum(1 - self.w * self.center_variance, LEAST_SLACK)

    def cavity(self) -> Cavity:
        center, variance = leave_out(self.center, self.center_variance, self.x, self.w)
        return Cavity.about(center, variance, self.layout.x, self.layout.variance)

    def responses(self) -> tuple[Floats, Floats]:
        variance = np.where(np.isfinite(self.layout.variance), self.layout.variance, 0)
        return (1 - self.cavity().gain) * variance, variance

    def pull_back(self, values: Floats) -> Floats:
        used = self.layout.used
        inner = self.project(np.divide(values, self.w * self._slack, where=used, out=0 * values))
        return self.times_noise(np.where(used, inner, values))

    def times_noise(self, values: Floats) -> Floats:
        return values * self.responses()[1]


def leave_out(center: Floats, variance: Floats, x: Floats, w: Floats) -> tuple[Floats, Floats]:
    """A centre and its variance without the row's own say in it, where the row had precision w."""
    slack = 1 - w * variance
    apart = np.where(slack > LEAST_SLACK, (x - center) / np.maximum(slack, LEAST_SLACK), 0)
    return x - apart, variance / np.maximum(slack, LEAST_SLACK)


class Correlated(Working):
    """With a dense noise covariance."""

    def __init__(self, layout: Layout, spreads: Floats) -> None:
        super().__init__(layout, spreads)
        assert layout.cov is not None
        self.cov, block = layout.cov, np.ix_(layout.used, layout.used)
        # The jitter lets a singular covariance be factored when u has no spread.
        total = self.cov + np.diag(spreads[0] + 1e-9 * self.cov.diagonal())
        if layout.groups is not None:
            total += spreads[1] * np.equal.outer(layout.groups, layout.groups)
        lower = linalg.cholesky(total[block], lower=True, overwrite_a=True)
        self._log_determinant = 2 * float(np.log(lower.diagonal()).sum())
        half = linalg.lapack.dpotri(lower, lower=True, overwrite_c=True)[0]
        self.inverse = np.zeros_like(total)
        self.inverse[block] = half + np.tril(half, -1).T

    def solve(self, values: Floats) -> Floats:
        return values @ self.inverse

    @property
    def log_determinant(self) -> float:
        return self._log_determinant

    @property
    def traces(self) -> list[float]:
        groups = self.layout.groups
        same = [] if groups is None else [self.inverse[np.equal.outer(groups, groups)].sum()]
        return [self.inverse.trace(), *same]

    @cached_property
    def _precision(self) -> Floats:
        """The diagonal of P."""
        own = self.inverse.diagonal()
        slack = np.maximum(own - column_dots(self.whitened, self.whitened), LEAST_SLACK * own)
        return np.where(self.layout.used, slack, 1)

    @cached_property
    def _noise_projected(self) -> Floats:
        """ΣP."""
        return self.project(self.cov)

    @cached_property
    def covariance(self) -> Floats:
        """Σ − ΣPΣ, the posterior covariance of θ."""
        return self.cov - self._noise_projected @ self.cov

    def cavity(self) -> Cavity:
        layout, spread = self.layout, self.spreads[0]
        own = self.cov.diagonal()
        noise = np.maximum(1 / self._precision - spread, 1e-9 * own + 1e-300)
        gain = np.minimum(own / noise, 1)
        base = self.x - self.cov @ self.projected - gain * spread * self.projected
        rest = self.covariance.diagonal() - gain**2 * spread * noise * self._precision
        joint = Cavity(self.projected / self._precision, noise, base, gain, np.maximum(rest, 0))
        # Rows that are not used fall back on the regression alone.
        factor, center = self.root @ layout.design, self.coefficients @ layout.design
        center_variance = column_dots(factor, factor) + self.spreads[1:].sum()
        alone = Cavity.about(center, center_variance, layout.x, layout.variance)
        return Cavity(*np.where(layout.used, [*vars(joint).values()], [*vars(alone).values()]))

    def responses(self) -> tuple[Floats, Floats]:
        own, gain = self._noise_projected.diagonal(), self.cavity().gain
        joint = self.covariance.diagonal() - gain * self.spreads[0] * own, own / self._precision
        base, residual = np.where(
            self.layout.used, joint, np.array([1 - gain, gain**0]) * self.cov.diagonal()
        )
        return base, residual

    def pull_back(self, values: Floats) -> Floats:
        return np.where(self.layout.used, self.project(values / self._precision), values) @ self.cov

    def times_noise(self, values: Floats) -> Floats:
        return values @ self.cov
