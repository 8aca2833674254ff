"""The working model x = Xb + (group effect) + u + noise, with all of its parts normal.

Its variances are `spreads`: that of u, then that of the group effects if there are groups.
P is the matrix of restricted likelihood, V⁻¹ − V⁻¹X(XᵀV⁻¹X)⁻¹XᵀV⁻¹.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from shrinkwise.core.arrays import Floats, Indices, Mask, column_dots
from shrinkwise.likelihoods.interface import Cavity
from shrinkwise.rows.block import Units

LEAST_SLACK = 1e-10  # 1 − leverage. A row with none left is its own centre.


@dataclass(frozen=True)
class WorkingRows:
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


def standard(x: Floats, se: Floats, usable: Mask, units: Units) -> tuple[Floats, Floats]:
    """x and its variance in these units. A row that is not usable has infinite variance."""
    x = np.where(usable, (x - units.origin) / units.unit, 0)
    return x, np.where(usable, (se / units.unit) ** 2, np.inf)


class Working(ABC):
    """The model at given spreads."""

    def __init__(self, rows: WorkingRows, spreads: Floats) -> None:
        self.rows, self.spreads = rows, spreads
        self.x = np.where(rows.used, rows.x, 0)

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

    def beyond_independent(self, diagonal: Floats) -> Floats:
        """What correlated noise adds to the diagonal of JΣ, given that of the residuals' rule."""
        return np.zeros(len(diagonal))

    @abstractmethod
    def pull_back(self, values: Floats) -> Floats:
        """Each row of `values` times (∂residual/∂x)Σ."""

    @abstractmethod
    def times_noise(self, values: Floats) -> Floats: ...

    @cached_property
    def _solved_design(self) -> Floats:
        return self.solve(self.rows.design)

    @cached_property
    def root(self) -> Floats:
        """R, where RᵀR is the covariance of the coefficients."""
        lower = linalg.cholesky(self._solved_design @ self.rows.design.T, lower=True)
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

    @cached_property
    def log_likelihood(self) -> float:
        constant = self.rows.used.sum() * np.log(2 * np.pi)
        return float(-(constant + self.log_determinant + self.x @ self.projected) / 2)

    @property
    def restricted(self) -> float:
        return self.log_likelihood + float(np.log(self.root.diagonal()).sum())

    @cached_property
    def directions(self) -> Floats:
        """(∂V/∂spread)Px, for each spread."""
        if self.rows.groups is None:
            return self.projected[None]
        return np.array([self.projected, self.rows.by_group(self.projected).take(self.rows.groups)])

    @cached_property
    def score(self) -> Floats:
        """The gradient of the restricted likelihood in the spreads."""
        used_up = [np.sum(self.whitened**2)]
        if self.rows.groups is not None:
            used_up.append(np.sum(self.rows.by_group(self.whitened) ** 2))
        return (self.directions @ self.projected - np.subtract(self.traces, used_up)) / 2


class Independent(Working):
    """With independent noise, everything takes O(n) by sums within groups."""

    def __init__(self, rows: WorkingRows, spreads: Floats) -> None:
        super().__init__(rows, spreads)
        self.w = np.where(rows.used, 1 / (spreads[0] + rows.variance), 0)
        if rows.groups is not None:
            self.group_precision = rows.by_group(self.w)
            self.group_variance = spreads[1] / (1 + spreads[1] * self.group_precision)

    def group_means(self, values: Floats) -> Floats:
        """The posterior means of the group effects in `values`."""
        return self.group_variance * self.rows.by_group(self.w * values)

    def _within(self, values: Floats) -> Floats:
        groups = self.rows.groups
        return values if groups is None else values - self.group_means(values).take(groups, axis=-1)

    def solve(self, values: Floats) -> Floats:
        return self.w * self._within(values)

    @property
    def log_determinant(self) -> float:
        total = -np.log(self.w + ~self.rows.used).sum()
        if self.rows.groups is not None:
            total += np.log1p(self.spreads[1] * self.group_precision).sum()
        return float(total)

    @cached_property
    def traces(self) -> list[float]:
        if self.rows.groups is None:
            return [self.w.sum()]
        own = self.w.sum() - self.group_variance @ self.rows.by_group(self.w**2)
        return [own, np.sum(self.group_precision / (1 + self.spreads[1] * self.group_precision))]

    @cached_property
    def center_factor(self) -> Floats:
        """The centres' errors that come from the coefficients, as independent directions."""
        return self.root @ self._within(self.rows.design)

    @property
    def group_loading(self) -> Floats:
        """The sd of the centres' errors that come from each row's own group effect."""
        groups = self.rows.groups
        return np.zeros(len(self.x)) if groups is None else np.sqrt(self.group_variance)[groups]

    @cached_property
    def center(self) -> Floats:
        return self.x - self._within(self.x - self.coefficients @ self.rows.design)

    @cached_property
    def center_variance(self) -> Floats:
        return column_dots(self.center_factor, self.center_factor) + self.group_loading**2

    @property
    def _slack(self) -> Floats:
        return np.maximum(1 - self.w * self.center_variance, LEAST_SLACK)

    def pull_back(self, values: Floats) -> Floats:
        used = self.rows.used
        inner = self.project(np.divide(values, self.w * self._slack, where=used, out=0 * values))
        return self.times_noise(np.where(used, inner, values))

    def times_noise(self, values: Floats) -> Floats:
        return values * np.where(np.isfinite(self.rows.variance), self.rows.variance, 0)


def leave_out(center: Floats, variance: Floats, x: Floats, w: Floats) -> tuple[Floats, Floats]:
    """A centre and its variance without the row's own say in it, where the row had precision w."""
    slack = 1 - w * variance
    apart = np.where(slack > LEAST_SLACK, (x - center) / np.maximum(slack, LEAST_SLACK), 0)
    return x - apart, variance / np.maximum(slack, LEAST_SLACK)


class Correlated(Working):
    """With a dense noise covariance."""

    def __init__(self, rows: WorkingRows, spreads: Floats) -> None:
        super().__init__(rows, spreads)
        assert rows.cov is not None
        self.cov, block = rows.cov, np.ix_(rows.used, rows.used)
        # The jitter lets a singular covariance be factored when u has no spread.
        total = self.cov + np.diag(spreads[0] + 1e-9 * self.cov.diagonal())
        if rows.groups is not None:
            total += spreads[1] * np.equal.outer(rows.groups, rows.groups)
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
        groups = self.rows.groups
        same = [] if groups is None else [self.inverse[np.equal.outer(groups, groups)].sum()]
        return [self.inverse.trace(), *same]

    @cached_property
    def _precision(self) -> Floats:
        """The diagonal of P."""
        own = self.inverse.diagonal()
        slack = np.maximum(own - column_dots(self.whitened, self.whitened), LEAST_SLACK * own)
        return np.where(self.rows.used, slack, 1)

    @cached_property
    def _noise_projected(self) -> Floats:
        """ΣP."""
        return self.project(self.cov)

    @cached_property
    def covariance(self) -> Floats:
        """Σ − ΣPΣ, the posterior covariance of θ."""
        return self.cov - self._noise_projected @ self.cov

    @cached_property
    def cavity(self) -> Cavity:
        rows, spread = self.rows, self.spreads[0]
        own = self.cov.diagonal()
        noise = np.maximum(1 / self._precision - spread, 1e-9 * own + 1e-300)
        gain = np.minimum(own / noise, 1)
        base = self.x - self.cov @ self.projected - gain * spread * self.projected
        rest = self.covariance.diagonal() - gain**2 * spread * noise * self._precision
        residual = self.projected / self._precision
        joint = Cavity(
            self.x - residual, noise - own, residual, noise, base, gain, np.maximum(rest, 0)
        )
        # Rows that are not used fall back on the regression alone.
        factor, center = self.root @ rows.design, self.coefficients @ rows.design
        center_variance = column_dots(factor, factor) + self.spreads[1:].sum()
        alone = Cavity.about(center, center_variance, rows.x, rows.variance)
        return Cavity(
            **{k: np.where(rows.used, v, getattr(alone, k)) for k, v in vars(joint).items()}
        )

    def beyond_independent(self, diagonal: Floats) -> Floats:
        own, cavity = self._noise_projected.diagonal(), self.cavity
        by_base = self.covariance.diagonal() - cavity.gain * self.spreads[0] * own - cavity.rest
        by_residual = own / (self._precision * cavity.noise) - cavity.gain
        return np.where(self.rows.used, by_base + cavity.gain * diagonal * by_residual, 0)

    def pull_back(self, values: Floats) -> Floats:
        return np.where(self.rows.used, self.project(values / self._precision), values) @ self.cov

    def times_noise(self, values: Floats) -> Floats:
        return values @ self.cov
