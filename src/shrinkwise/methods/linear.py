"""Linear shrinkage toward one centre, shared by the methods that differ only in choosing τ².

Notation: w = 1/(τ² + se²), and P is the matrix with Px = w (x − centre).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from shrinkwise.core.arrays import Floats, weighted_quantile
from shrinkwise.core.normal_mixture import NormalMixture
from shrinkwise.core.posterior import Jacobian, Posterior, mix, normal_posterior
from shrinkwise.methods.base import Prior, Rule, Sample
from shrinkwise.rows.block import Block, Units

OUTLIER_INFLATION = 10  # Outliers are blamed when they raise the variance this many times.


class Profile:
    """The fit at each of several values of τ²."""

    def __init__(self, sample: Sample, tau2: Floats) -> None:
        self.sample, self.tau2 = sample, tau2
        self.count = sample.points.weight
        self.w = 1 / (tau2[:, None] + sample.points.variance)
        self.total = self.w @ self.count
        self.center_variance = np.zeros(len(tau2)) if sample.centred else 1 / self.total
        self.center = self.center_variance * (self.w @ (self.count * sample.points.x))
        self.residual = sample.points.x - self.center[:, None]
        self.score = self.w * self.residual

    @property
    def quadratic(self) -> Floats:
        """xᵀPx."""
        return (self.score * self.residual) @ self.count

    @property
    def squared_score(self) -> Floats:
        """xᵀP²x."""
        return self.score**2 @ self.count

    @property
    def center_slope(self) -> Floats:
        """∂centre/∂τ²."""
        return -self.center_variance * ((self.w * self.score) @ self.count)

    @property
    def log_likelihood(self) -> Floats:
        return (np.log(self.w / (2 * np.pi)) @ self.count - self.quadratic) / 2

    @property
    def restricted(self) -> Floats:
        return self.log_likelihood - (0 if self.sample.centred else np.log(self.total) / 2)

    @property
    def restricted_slope(self) -> Floats:
        trace = self.total - self.center_variance * (self.w**2 @ self.count)
        return (self.squared_score - trace) / 2

    @property
    def information(self) -> Floats:
        """tr(P²)/2."""
        second, third = self.w**2 @ self.count, self.w**3 @ self.count
        return (
            second - 2 * self.center_variance * third + (self.center_variance * second) ** 2
        ) / 2

    @property
    def restricted_bend(self) -> Floats:
        """Minus the second derivative: xᵀP³x − tr(P²)/2."""
        cubic = (self.w * self.score**2) @ self.count - self.center_slope**2 * self.total
        return cubic - self.information


def _resolution(sample: Sample) -> float:
    """The variance below which τ² cannot be seen. A fitted centre uses up the most precise row."""
    rank = 0 if sample.centred or len(sample.points) == 1 else 1
    return float(np.partition(sample.points.variance, rank)[rank])


def variance_grid(sample: Sample) -> Floats:
    """0, then doubling values from far below the resolution to above any possible τ²."""
    points = sample.points
    low = _resolution(sample) / 64
    spread = np.abs(points.x).max() if sample.centred else np.ptp(points.x)
    high = 8 * max(spread**2, points.variance.max())
    return np.append(0, low * 2 ** np.arange(np.log2(high / low) + 1))


def solve_variance(
    falling: Callable[[Profile], Floats], sample: Sample, low: float, high: float
) -> Profile:
    """The fit at the τ² where `falling` crosses zero, or at the end nearest to crossing."""
    from scipy.optimize import brentq

    floor = _resolution(sample)

    def profile(u: float) -> Profile:
        return Profile(sample, np.array([floor * np.expm1(u)]))

    def value(u: float) -> float:
        # At τ² = 0 exactly, one very precise row would drown the rest in rounding error.
        return float(falling(profile(max(u, 1e-7)))[0])

    start, end = np.log1p(low / floor), np.log1p(high / floor)
    if value(start) <= 0:
        return profile(start)
    return profile(end if value(end) >= 0 else brentq(value, start, end, xtol=1e-14))


def _variance_nodes(sample: Sample, fitted: float) -> tuple[Floats, Floats]:
    """A quadrature rule for τ² given the data: restricted likelihood × Jeffreys's prior."""
    count = sample.points.weight
    variance = np.maximum(sample.points.variance, _resolution(sample) / 16)
    precision = 1 / (fitted + variance)
    floor = float((count * precision) @ variance / (count @ precision))
    # In u = log(τ² + floor) the posterior has sd near √(2/n), and a tail that falls as exp(−nu/2).
    information = count @ precision**2 / 2
    width = min(float(information**-0.5) / (fitted + floor), 1.5)
    peak = np.log1p(fitted / floor)
    edges = np.linspace(max(0, peak - 6 * width), peak + (6 + 6 * width) * width, 33)
    u = (edges[1:] + edges[:-1]) / 2
    at = Profile(sample, floor * np.expm1(u))
    log_mass = at.restricted + np.log((at.tau2[:, None] + variance) ** -2 @ count) / 2 + u
    mass = np.exp(log_mass - log_mass.max())
    # The rule is built in the pooling factor, in which each row's posterior is nearly polynomial.
    pooling, shares = _gauss_rule(np.exp(-u), mass / mass.sum(), 6 if width > 0.05 else 2)
    return floor * (1 / pooling - 1), shares


def _gauss_rule(values: Floats, mass: Floats, size: int) -> tuple[Floats, Floats]:
    """The few points and masses that share the first 2·size − 1 moments of many."""
    mean = mass @ values
    powers = np.vander((values - mean) / np.ptp(values), size, increasing=True)
    basis = np.linalg.qr(np.sqrt(mass)[:, None] * powers)[0]
    nodes, vectors = np.linalg.eigh(basis.T @ (values[:, None] * basis))
    return np.clip(nodes, values.min(), values.max()), vectors[0] ** 2


@dataclass(frozen=True)
class OneNormal:
    """θ ~ N(centre, τ²), with a centre known to within `center_variance`."""

    center: float
    tau2: float
    center_variance: float

    def posterior(self, block: Block) -> Posterior:
        pooling = block.variance / (self.tau2 + block.variance)
        factor = np.sqrt(self.center_variance) * pooling[None]
        shift = pooling * (self.center - block.x)
        return normal_posterior(shift, pooling * self.tau2, factor, block.variance)


@dataclass(frozen=True)
class LinearRule(Rule):
    """Estimates under the `fitted` prior; their spread under all the `plausible` ones.

    ∂τ²/∂x = plain_rate · Px + squared_rate · P²x, which each method knows for its own τ².
    """

    fitted: OneNormal
    center_slope: float
    plain_rate: float
    squared_rate: float
    plausible: tuple[OneNormal, ...]
    shares: Floats
    log_likelihood: float

    @classmethod
    def at(cls, at: Profile, plain_rate: float = 0, squared_rate: float = 0) -> "LinearRule":
        nodes, shares = _variance_nodes(at.sample, at.tau2[0])
        return cls(
            _priors(at)[0],
            float(at.center_slope[0]),
            plain_rate,
            squared_rate,
            _priors(Profile(at.sample, nodes)),
            shares,
            float(at.log_likelihood[0]),
        )

    @classmethod
    def about_zero(cls, tau2: float, error: float) -> "LinearRule":
        """With a τ² that was fitted elsewhere and has this standard error."""
        nodes = tau2 - error * ndtri(ndtr(tau2 / error) * np.array([5, 3, 1]) / 6)
        plausible = tuple(OneNormal(0.0, float(node), 0.0) for node in nodes)
        return cls(OneNormal(0.0, tau2, 0.0), 0.0, 0.0, 0.0, plausible, np.full(3, 1 / 3), np.nan)

    def posterior(self, block: Block) -> Posterior:
        plug_in = self.fitted.posterior(block)
        parts = [prior.posterior(block) for prior in self.plausible]
        # ΣPx = −shift, and ∂estimate/∂τ² = ΣP²x.
        w = 1 / (self.fitted.tau2 + block.variance)
        by_tau2 = w * (block.variance * self.center_slope - plug_in.shift)
        tau2_by_x = self.squared_rate * by_tau2 - self.plain_rate * plug_in.shift
        jacobian = Jacobian(
            plug_in.variance,
            np.vstack([plug_in.factor, by_tau2]),
            np.vstack([plug_in.factor, tau2_by_x]),
        )
        return replace(mix(parts, self.shares, plug_in.shift, block.weight), own_jacobian=jacobian)

    def distribution(self, block: Block) -> NormalMixture:
        parts = [prior.posterior(block) for prior in self.plausible]
        return NormalMixture(
            np.repeat(self.shares[:, None], len(block), axis=1),
            np.array([block.x + part.shift for part in parts]),
            np.sqrt([part.variance + part.fit_variance for part in parts]),
        )

    def prior(self, units: Units) -> Prior:
        mean = units.origin + units.unit * self.fitted.center
        sd = units.unit * float(np.sqrt(self.fitted.tau2))
        spread = f"The true values seem to spread about it with sd {sd:.3g}."
        if sd == 0:
            spread = "The rows differ by no more than their noise, so all are set to it."
        return Prior(mean, sd, f"One centre, {mean:.6g}. {spread}")

    def notes(self, sample: Sample) -> list[str]:
        points = sample.points
        middle = weighted_quantile(points.x, points.weight, 0.5)
        typical = weighted_quantile(np.abs(points.x - middle), points.weight, 0.75) / 1.15
        ordinary = max(typical**2, np.exp(2 * sample.median_log_se))
        if self.fitted.tau2 < OUTLIER_INFLATION * ordinary:
            return []
        if sample.centred and middle**2 > ordinary:
            return ["The given centre is far from the rows, so they hardly shrink."]
        return [
            "A few outliers inflate the fitted spread, so the other rows hardly shrink. "
            "Check those rows."
        ]


def _priors(at: Profile) -> tuple[OneNormal, ...]:
    values = np.column_stack([at.center, at.tau2, at.center_variance])
    return tuple(OneNormal(*row) for row in values.tolist())
