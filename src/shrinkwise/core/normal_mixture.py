"""Each row's posterior as a mixture of normals: its probabilities, quantiles and draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from shrinkwise.core.arrays import Floats, Mask, column_dots
from shrinkwise.core.laws import Law
from shrinkwise.core.normal_quantiles import standard_quantiles
from shrinkwise.core.runs import Runs

NEGLIGIBLE = 1e-6  # A weight, as a share of the tail that is sought.


@dataclass(frozen=True)
class NormalMixture(Law):
    """A component with sd 0 is a point mass."""

    means: Floats
    sds: Floats
    by_component = ("weights", "means", "sds")

    @classmethod
    def single(cls, mean: Floats, sd: Floats) -> "NormalMixture":
        return cls(np.ones((1, len(mean))), mean[None], sd[None])

    def at_most(self, value: float | Floats) -> Floats:
        return self._mass(value - self.means)

    def at_least(self, value: float | Floats) -> Floats:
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

    def beyond(self, value: float) -> Floats:
        gap = self.means - value
        z = np.minimum(np.abs(gap) / np.maximum(self.sds, 1e-150), 40)
        either = self.sds * (np.exp(-z * z / 2) / np.sqrt(2 * np.pi) - z * ndtr(-z))
        return np.array([column_dots(self.weights, either + np.maximum(g, 0)) for g in (-gap, gap)])

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal((count, self.weights.shape[1]))
        means, sds = self._drawn(count, rng, self.means, self.sds)
        return means + sds * noise

    def transformed(self, offset: Any, scale: Any, extra_variance: Any = 0.0) -> "NormalMixture":
        sds = scale * self.sds
        if np.any(extra_variance):
            sds = np.sqrt(sds**2 + extra_variance)
        return NormalMixture(self.weights, offset + scale * self.means, sds)

    def fixed(self, rows: Mask, values: Floats) -> "NormalMixture":
        if not rows.any():
            return self
        weights = np.where(rows, np.eye(len(self.weights), 1), self.weights)
        return NormalMixture(weights, np.where(rows, values, self.means), self.sds * ~rows)

    @classmethod
    def merged(
        cls, runs: Runs, weights: Floats, means: Floats, variances: Floats, extra: Any
    ) -> "NormalMixture":
        """With one normal for each run of these components, and `extra` variance in each."""
        if runs.tied:
            total = runs.sums(weights) + 1e-300
            mean = runs.sums(weights * means) / total
            means -= runs.repeated(mean)
            means *= means
            means += variances
            means *= weights
            weights, means, variances = total, mean, runs.sums(means) / total
        variances += extra
        return cls(weights, means, np.sqrt(variances, out=variances))

    def quantile(self, p: float) -> Floats:
        return self.quantiles([p])[0]

    def quantiles(self, levels: Sequence[float]) -> Floats:
        if len(self.weights) == 1:
            return self.means + ndtri(levels)[:, None] * self.sds
        mean, variance = self.moments()
        sd, size = np.sqrt(variance), len(mean)
        p = np.repeat(levels, size)
        todo, on_atoms = np.tile(sd > 0, len(levels)), []
        for k in np.flatnonzero(~self.sds.any(axis=1)):
            place, by_level = self.means[k], p.reshape(-1, size)
            inside = (self.at_most(place) >= by_level) & (1 - self.at_least(place) <= by_level)
            on_atoms.append((inside, place))
            todo &= ~inside.ravel()
        unit = np.where(sd > 0, sd, 1)
        # Rows that lie near each other leave most of a lattice's components out.
        counts = self.weights > NEGLIGIBLE * min(min(levels), 1 - max(levels))
        used = counts.any(axis=1) | (not todo.any())
        weights, means, sds = (v[used] for v in (self.weights, self.means, self.sds))
        weights *= counts[used]
        means -= mean
        sds += 1e-12 * unit
        means /= unit
        standard = weights, means, np.divide(unit, sds, out=sds)
        scores = standard_quantiles(*standard, p, np.flatnonzero(todo))
        result = mean + sd * scores.reshape(-1, size)
        for inside, place in on_atoms:
            np.copyto(result, place, where=inside)
        return result
