"""Armstrong, Kolesár and Plagborg-Møller's (2022) intervals, which hold whatever the prior.

They surround a linear estimate, and are wide enough for any law of the effects that has the
variance and the kurtosis seen in the table. Coverage is on average over the rows.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from shrinkwise.context.design import Design
from shrinkwise.core.arrays import Floats, Mask
from shrinkwise.core.errors import InputError, tail_probability
from shrinkwise.engine.model import Model
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.covariates import Covariates
from shrinkwise.rows.source import BLOCK_ROWS, Rows

NODES = 96  # With more distinct errors than this, critical values are interpolated, to 10⁻⁴.


@dataclass(frozen=True)
class RobustIntervals:
    """`variance` and `kurtosis` are those of the effects about the regression."""

    estimate: Floats
    lower: Floats
    upper: Floats
    coefficients: dict[str, float]
    variance: float
    kurtosis: float

    def to_columns(self) -> dict[str, Floats]:
        return {"robust": self.estimate, "robust_lower": self.lower, "robust_upper": self.upper}

    def half_lengths(self, rows: Mask) -> float:
        """Their sum."""
        return float(np.sum((self.upper - self.lower)[rows]) / 2)


@dataclass(frozen=True)
class RobustRule:
    """The regression and the moments, in a `unit` that is a typical se."""

    alpha: float
    unit: float
    design: Design
    fitted: Floats
    variance: float = np.nan
    kurtosis: float = np.nan

    @classmethod
    def of(cls, rows: Rows, sample: Columns, level: float) -> "RobustRule":
        """The rows' weights, if any, weight the regression and the moments.

        The `sample` settles only how the covariates become columns.
        """
        alpha, used, given = 2 * tail_probability(level), sample.usable, sample.context
        given = Covariates() if given is None else given
        if used.sum() < 3 or replace(given, columns={}):
            raise InputError(
                "Robust intervals need 3 rows, and take covariates only. "
                "Pass `groups` as `categories`."
            )
        design = Design.of(given, used, intercept=True)
        rule = cls(alpha, float(np.median(sample.se[used])), design, np.zeros(0))
        step = BLOCK_ROWS // (1 + len(design.features) // 16)
        products = rows.total(rule._products, step)
        rule = replace(rule, fitted=np.linalg.lstsq(products[:, 1:], products[:, 0])[0])
        total, *sums = rows.total(rule._moments, step)
        second, fourth, noise, noise_square = np.array(sums[:4]) / total
        # The authors' finite-sample floors keep both moments away from impossible values.
        variance = max(second, 2 * sums[4] / total**2 / noise)
        fourth = max(fourth, variance**2 + 32 * sums[5] / total**2 / noise_square)
        return replace(rule, variance=variance, kurtosis=fourth / variance**2)

    def _read(self, columns: Columns) -> tuple[Floats, Floats, Floats, Floats]:
        """The design, the values, their variances and their weights; 0 for rows of no use."""
        used, matrix = columns.usable, self.design.matrix(columns.context, len(columns))
        x, se = np.where(used, [columns.x, columns.se], 0) / self.unit
        return matrix, x, se * se, columns.loss_weights(used)

    def _products(self, columns: Columns) -> Floats:
        matrix, x, _, weight = self._read(columns)
        return (matrix * weight) @ np.vstack([x, matrix]).T

    def _moments(self, columns: Columns) -> Floats:
        matrix, x, noise, weight = self._read(columns)
        square = (x - self.fitted @ matrix) ** 2
        terms = square - noise, square**2 - 6 * noise * square + 3 * noise**2, noise, noise**2
        floors = weight * noise**2, weight * noise**4
        return np.append(weight.sum(), np.array([*terms, *floors]) @ weight)

    @property
    def coefficients(self) -> dict[str, float]:
        return self.design.coefficients(self.fitted, 0.0, self.unit)

    def intervals(self, columns: Columns, model: Model) -> RobustIntervals:
        """Within the `model`'s bounds, and as it shows values."""
        (matrix, _, noise, _), used = self._read(columns), columns.usable
        alpha, variance, kurtosis, noise = self.alpha, self.variance, self.kurtosis, noise[used]
        kept = variance / (variance + noise)
        estimate = np.where(columns.exact, columns.x, self.unit * self.fitted @ matrix)
        estimate[used] += kept * (columns.x[used] - estimate[used])
        # A missing row has only the moments to go by: Markov's inequality on the better of the two.
        unknown = np.sqrt(variance * min(1 / alpha, np.sqrt(kurtosis / alpha)))
        half = np.where(columns.exact, 0, unknown)
        half[used] = _interpolated(noise / variance, kurtosis, alpha) * kept * np.sqrt(noise)
        lower, upper = (estimate + self.unit * np.outer([-1, 1], half)).clip(
            *model.likelihood.bounds
        )
        return self.reported(model.shown(estimate), model.shown(lower), model.shown(upper))

    def reported(self, estimate: Floats, lower: Floats, upper: Floats) -> RobustIntervals:
        moments = float(self.unit**2 * self.variance), float(self.kurtosis)
        return RobustIntervals(estimate, lower, upper, self.coefficients, *moments)


def _interpolated(bias: Floats, kurtosis: float, alpha: float) -> Floats:
    from scipy.interpolate import CubicSpline

    distinct, inverse = np.unique(bias, return_inverse=True)
    if len(distinct) <= NODES:
        return critical_value(distinct, kurtosis, alpha)[inverse]
    low, high = np.log1p(distinct[[0, -1]])
    nodes = np.linspace(low, high + 1e-6, NODES * (1 + int(high - low) // 6))
    logs = np.log(critical_value(np.expm1(nodes), kurtosis, alpha))
    return np.exp(CubicSpline(nodes, logs)(np.log1p(bias)))


def critical_value(bias: Floats, kurtosis: float, alpha: float) -> Floats:
    """The least χ with P(|b + Z| > χ) ≤ alpha for all b with E b² = bias, E b⁴ ≤ kurtosis·bias²."""
    low = np.full(len(bias), -ndtri(alpha / 2))
    high = np.sqrt((1 + bias) / alpha) + 1
    for _ in range(34):
        middle = np.sqrt(low * high)
        missed = _worst_miss(np.maximum(bias, 1e-12)[:, None], kurtosis, middle[:, None]) > alpha
        low, high = np.where(missed, middle, low), np.where(missed, high, middle)
    return high


def _worst_miss(bias: Floats, kurtosis: float, reach: Floats) -> Floats:
    """The worst law of b² has two values. The upper fixes the lower, so search over the upper."""

    def miss(b: Floats) -> Floats:
        return ndtr(b - reach) + ndtr(-b - reach)

    low = np.sqrt(bias) * (1 + 1e-9)
    high, rows = np.maximum(reach, low) + 8, np.arange(len(bias))[:, None]
    for _ in range(5):
        upper = low + (high - low) * np.linspace(0, 1, 25)
        lower = np.maximum(bias - (kurtosis - 1) * bias**2 / (upper**2 - bias), 0)
        share = (bias - lower) / (upper**2 - lower)
        misses = share * miss(upper) + (1 - share) * miss(np.sqrt(lower))
        best = misses.argmax(axis=1)[:, None]
        low, high = upper[rows, np.maximum(best - 1, 0)], upper[rows, np.minimum(best + 1, 24)]
    return misses.max(axis=1)
