"""The posteriors of some rows as whole distributions, each a mixture."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from shrinkwise.core.arrays import Floats, Indices, PerRow

# Of the row's sd, and in probits. A Newton step of size h leaves an error of about h².
LAST_STEP = 3e-4
MAX_STEPS = 200


@dataclass(frozen=True)
class Law(PerRow, ABC):
    """The arrays `by_component` have the shape (components, rows)."""

    weights: Floats
    by_component: ClassVar[tuple[str, ...]]

    @abstractmethod
    def at_most(self, value: Any) -> Floats:
        """P(θ ≤ value)."""

    @abstractmethod
    def at_least(self, value: Any) -> Floats:
        """P(θ ≥ value)."""

    @abstractmethod
    def quantile(self, p: float) -> Floats: ...

    @abstractmethod
    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the variance."""

    @abstractmethod
    def beyond(self, value: float) -> Floats:
        """E(value − θ)₊ and E(θ − value)₊."""

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """An array (count, rows), independent between rows."""

    @abstractmethod
    def transformed(self, offset: Any, scale: Any, extra_variance: Any = 0.0) -> Self:
        """The law of offset + scale·θ + N(0, extra_variance)."""

    @abstractmethod
    def fixed(self, rows: np.ndarray, values: Floats) -> Self:
        """With these rows certain to have their `values`, which may be NaN."""

    def quantiles(self, levels: Sequence[float]) -> Floats:
        return np.array([self.quantile(p) for p in levels])

    def interval(self, tail: float) -> Floats:
        """The lower and the upper ends."""
        return np.sort(self.quantiles([tail, 1 - tail]), axis=0)

    @classmethod
    def mix(cls, parts: Sequence[Self], shares: Floats) -> Self:
        if len(parts) == 1:
            return parts[0]
        scaled = [replace(p, weights=s * p.weights) for s, p in zip(shares, parts, strict=True)]
        stacked: Any = {
            name: np.vstack([getattr(p, name) for p in scaled]) for name in cls.by_component
        }
        return replace(parts[0], **stacked)

    def components(self, some: slice) -> Self:
        """Those components alone, with weights that no longer add up to 1."""
        arrays: Any = {name: getattr(self, name)[some] for name in self.by_component}
        return replace(self, **arrays)

    def _drawn(self, count: int, rng: np.random.Generator, *arrays: Floats) -> list[Floats]:
        """The entries of `arrays` at components drawn by their weights, each as (count, rows)."""
        size, rows = self.weights.shape
        if size == 1:
            return [np.broadcast_to(array, (count, rows)) for array in arrays]
        # One search serves all rows, with row i's cumulative weights laid over [i, i + 1].
        start = np.arange(rows)[:, None]
        steps = np.nan_to_num(self.weights).cumsum(axis=0).T.clip(0, 1) + start
        chosen = np.searchsorted(steps.ravel(), start + rng.random((rows, count)), side="right")
        chosen = np.minimum(chosen, start * size + size - 1).T
        return [array.T.ravel()[chosen] for array in arrays]


def solve_probit(
    probit_and_slope: Callable[[Floats, Indices], tuple[Floats, Floats]],
    target: Any,
    start: Floats,
    bracket: tuple[Floats, Floats],
    sd: Floats,
    todo: Indices,
    last_step: float = LAST_STEP,
) -> Floats:
    """Where Φ⁻¹(P(θ ≤ value)) is `target`, by Newton's method inside a bracket that shrinks."""
    result, moved = start.copy(), bracket[1] - bracket[0]
    state = np.array([start, *bracket, moved, target + 0 * sd, last_step * sd])[:, todo]
    for _ in range(MAX_STEPS):
        if not len(todo):
            break
        value, low, high, moved, aim, enough = state
        probit, slope = probit_and_slope(value, todo)
        under = probit < aim
        np.copyto(low, value, where=under)
        np.copyto(high, value, where=~under)
        miss = aim - probit
        step = miss / np.maximum(slope, 1e-150)
        newton = value + step
        safe = (newton >= low) & (newton <= high) & (2 * np.abs(step) <= moved)
        result[todo] = following = np.where(safe, newton, (low + high) / 2)
        state[3], state[0] = np.abs(following - value), following
        near = safe & (np.abs(miss) < last_step) & (moved <= enough)
        if not (going := ~near & (high - low > last_step * enough)).all():
            todo, state = todo[going], state[:, going]
    return result


def cantelli(mean: Any, sd: Any, p: Any) -> tuple[Floats, Floats]:
    """Cantelli's inequality brackets any quantile by the mean and sd."""
    return mean - sd * np.sqrt((1 - p) / p), mean + sd * np.sqrt(p / (1 - p))
