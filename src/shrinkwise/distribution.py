"""Each row's posterior as a mixture of normals: its probabilities, quantiles and draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.special import ndtr, ndtri

from shrinkwise.arrays import Floats, Indices, Mask, column_dots

QUANTILE_TOLERANCE = 1e-10  # Of the row's sd.
MAX_STEPS = 200
FAR_SDS = 6.5  # Beyond this, Φ is within 10⁻¹⁰ of 0 or 1.


class Law(Protocol):
    """The posteriors of some rows. Each function gives one value a row."""

    def at_most(self, value: Any) -> Floats: ...
    def at_least(self, value: Any) -> Floats: ...
    def quantile(self, p: float) -> Floats: ...
    def moments(self) -> tuple[Floats, Floats]: ...
    def draw(self, count: int, rng: np.random.Generator) -> Floats: ...


@dataclass(frozen=True)
class NormalMixture:
    """Arrays of shape (components, rows). A component with sd 0 is a point mass."""

    weights: Floats
    means: Floats
    sds: Floats

    @classmethod
    def single(cls, mean: Floats, sd: Floats) -> "NormalMixture":
        return cls(np.ones((1, len(mean))), mean[None], sd[None])

    @classmethod
    def mix(cls, parts: Sequence["NormalMixture"], shares: Floats) -> "NormalMixture":
        if len(parts) == 1:
            return parts[0]
        weights = np.vstack(
            [share * part.weights for share, part in zip(shares, parts, strict=True)]
        )
        return cls(weights, np.vstack([p.means for p in parts]), np.vstack([p.sds for p in parts]))

    def repeat(self, times: int) -> "NormalMixture":
        return NormalMixture(*(np.repeat(part, times, axis=1) for part in vars(self).values()))

    def at_most(self, value: float | Floats) -> Floats:
        """P(θ ≤ value)."""
        return self._mass(value - self.means)

    def at_least(self, value: float | Floats) -> Floats:
        """P(θ ≥ value)."""
        return self._mass(self.means - value)

    def _mass(self, gap: Floats) -> Floats:
        # Φ is the costly part, and for most of a lattice's components it is 0 or 1 to the last bit.
        share = 1.0 * (gap >= 0)
        near = (gap > -38 * self.sds) & (gap < 8.5 * self.sds)
        share[near] = ndtr(gap[near] / self.sds[near])
        return np.minimum(column_dots(self.weights, share), 1) + 0 * self.means[0]  # Keeps NaN.

    def moments(self) -> tuple[Floats, Floats]:
        mean = column_dots(self.weights, self.means)
        return mean, column_dots(self.weights, self.sds**2 + (self.means - mean) ** 2)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """An array (count, rows), independent between rows."""
        size, rows = self.weights.shape
        noise = rng.standard_normal((count, rows))
        if size == 1:
            return self.means + self.sds * noise
        # One search serves all rows, with row i's cumulative weights laid over [i, i + 1].
        steps = np.nan_to_num(self.weights).cumsum(axis=0).T.clip(0, 1) + np.arange(rows)[:, None]
        start = np.arange(rows)[:, None]
        chosen = np.searchsorted(steps.ravel(), start + rng.random((rows, count)), side="right")
        chosen = np.minimum(chosen, start * size + size - 1).T
        return self.means.T.ravel()[chosen] + self.sds.T.ravel()[chosen] * noise

    def transformed(self, offset: Any, scale: Any, extra_variance: Any = 0.0) -> "NormalMixture":
        """The law of offset + scale·θ + N(0, extra_variance)."""
        sds = scale * self.sds
        if np.any(extra_variance):
            sds = np.sqrt(sds**2 + extra_variance)
        return NormalMixture(self.weights, offset + scale * self.means, sds)

    def fixed(self, rows: Mask, values: Floats) -> "NormalMixture":
        """With these rows certain to have their `values`."""
        if not rows.any():
            return self
        weights = np.where(rows, np.eye(len(self.weights), 1), self.weights)
        return NormalMixture(weights, np.where(rows, values, self.means), self.sds * ~rows)

    def quantile(self, p: float) -> Floats:
        """By Newton's method on the probit scale, inside a bracket that shrinks at each step."""
        target = ndtri(p)
        if len(self.weights) == 1:
            return self.means[0] + target * self.sds[0]
        mean, variance = self.moments()
        sd = np.sqrt(variance)
        result = mean + target * sd
        todo = np.flatnonzero(sd > 0)
        for k in np.flatnonzero(~self.sds.any(axis=1)):
            upto = self.at_most(self.means[k])
            on_atom = (upto >= p) & (1 - self.at_least(self.means[k]) <= p)
            result[on_atom] = self.means[k, on_atom]
            todo = todo[~on_atom[todo]]
        # Cantelli's inequality brackets any quantile by the mean and sd.
        low, high = mean - sd * np.sqrt((1 - p) / p), mean + sd * np.sqrt(p / (1 - p))
        moved = high - low
        for _ in range(MAX_STEPS):
            if not len(todo):
                break
            value = result[todo]
            probit, slope = self._probit(value, todo)
            low[todo] = below = np.where(probit < target, value, low[todo])
            high[todo] = above = np.where(probit >= target, value, high[todo])
            with np.errstate(all="ignore"):
                newton = value - (probit - target) / slope
            safe = (newton >= below) & (newton <= above) & (2 * abs(newton - value) <= moved[todo])
            result[todo] = np.where(safe, newton, (below + above) / 2)
            moved[todo] = np.abs(result[todo] - value)
            # A Newton step of size h leaves an error of about h².
            needed = np.where(safe, np.sqrt(QUANTILE_TOLERANCE), QUANTILE_TOLERANCE)
            todo = todo[moved[todo] > needed * sd[todo]]
        return result

    def _probit(self, value: Floats, rows: Indices) -> tuple[Floats, Floats]:
        """Φ⁻¹(P(θ ≤ value)) and its derivative, for the given rows."""
        whole = len(rows) == self.weights.shape[1]
        weights, means, sds = (part if whole else part[:, rows] for part in vars(self).values())
        gap = value - means
        # Most of a lattice's narrow components lie wholly to one side, and Φ is the costly part.
        near = np.flatnonzero(np.abs(gap) < FAR_SDS * sds)
        mass, sd, row = weights.ravel()[near], sds.ravel()[near], near % len(rows)
        z = gap.ravel()[near] / sd
        below = column_dots(weights, 1.0 * (gap >= 0))
        below += np.bincount(row, mass * (ndtr(z) - (z >= 0)), len(rows))
        probit = ndtri(np.clip(below, 1e-200, 1 - 1e-16))
        return probit, np.bincount(row, mass / sd * np.exp(-0.5 * z * z), len(rows)) * np.exp(
            probit**2 / 2
        )
