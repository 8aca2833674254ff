"""Array types, and the few array idioms that every layer uses."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]

# glibc returns freed memory to the system once that exceeds twice the largest array freed so far.
# Until a large one has gone, every kernel is paged in anew, which slows a small fit by a third.
np.empty(1 << 20)


class PerRow:
    """Base of dataclasses whose array fields hold one value a row, along their last axis."""

    def take(self: Any, index: slice | Mask | Indices) -> Any:
        arrays = {
            k: v[index] if v.ndim == 1 else v[..., index]
            for k, v in vars(self).items()
            if isinstance(v, np.ndarray)
        }
        return _made(type(self), vars(self) | arrays)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        first: Any = parts[0]
        names = [k for k, v in vars(first).items() if isinstance(v, np.ndarray)]
        return dataclasses.replace(
            first, **{k: np.concatenate([getattr(p, k) for p in parts], -1) for k in names}
        )


class Additive:
    """Base of dataclasses of sums, which merge across blocks of rows."""

    def __add__(self, other: Self) -> Self:
        return _made(type(self), {k: v + getattr(other, k) for k, v in vars(self).items()})


def _made(kind: type[T], fields: dict[str, Any]) -> T:
    """A frozen dataclass's own constructor is slow enough to show in the fit of a small table."""
    made = object.__new__(kind)
    vars(made).update(fields)
    return made


def column_dots(a: Floats, b: Floats) -> Floats:
    """Σ_k a[k, i] b[k, i], without the temporary product."""
    return np.einsum("ki,ki->i", a, b)


def sums_by(place: Indices, values: Floats, size: int = 0) -> Floats:
    return np.bincount(place, values, size).astype(float, copy=False)


def weighted_quantile(values: Floats, weights: Floats, q: Any) -> Any:
    """Quantiles that are symmetric under negation."""
    order = np.argsort(values)
    sorted_weights = weights[order]
    position = (np.cumsum(sorted_weights) - sorted_weights / 2) / sorted_weights.sum()
    return np.interp(q, position, values[order])


def own_stream(rng: Any) -> np.random.Generator:
    """Random numbers unrelated to those that the same seed gave to whoever simulated the data."""
    return np.random.default_rng([int(np.random.default_rng(rng).integers(1 << 62)), 1])
