"""Functions of x that depend on s = ‖x‖² alone, such as radial loss estimators."""

from collections.abc import Callable
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import InputError

MOST_CELLS = 1 << 22  # Of a batch of vectors that is built to call a user's function.


def vectors(x: Any, p: int | None) -> Floats:
    """One vector, or a batch along the last axis."""
    x = np.asarray(x, dtype=float)
    if x.ndim == 0 or p not in (None, x.shape[-1]):
        raise InputError(f"x has shape {x.shape}, but its last axis must have length p = {p}.")
    if not np.isfinite(x).all():
        raise InputError("x holds NaN or an infinite value. Pass finite vectors.")
    return x


def through_norm(function: Callable[[Floats], Floats], x: Any, p: int | None) -> Any:
    """A function of an array of s, applied to one vector or a batch."""
    s = np.sum(vectors(x, p) ** 2, axis=-1)
    return function(np.ravel(s)).reshape(np.shape(s))[()]


class Radial:
    """A function of s, called on x. Radials add to each other, to numbers and to expressions.

    Args:
        function: A function of an array of s, a SymPy expression in one symbol, or a number.
        p: The dimension, if calls should check it.
    """

    def __init__(self, function: Any, p: int | None = None) -> None:
        self.p = p
        self._exact: Callable[[], Any] = lambda: None
        if isinstance(function, Real) and not hasattr(function, "free_symbols"):
            self.of_s: Callable[[Floats], Floats] = lambda s: np.full(len(s), float(function))
            self._exact = lambda: _algebra().exact(function)
        elif callable(function) and not hasattr(function, "free_symbols"):
            self.of_s = lambda s: function(s) + np.zeros(len(s))
        else:
            expression = _algebra().in_s(function)
            self.of_s, self._exact = _algebra().numeric(expression), lambda: expression

    def known_as(self, expression: Callable[[], Any]) -> "Radial":
        """Attach the exact form, which is only built when a proof or a derivative needs it."""
        self._exact = expression
        return self

    @cached_property
    def expression(self) -> Any:
        """The SymPy form in s, or None."""
        return self._exact()

    def __call__(self, x: Any) -> Any:
        return through_norm(self.of_s, x, self.p)

    def __add__(self, other: Any) -> "Radial":
        return self._plus(other, 1)

    __radd__ = __add__

    def __sub__(self, other: Any) -> "Radial":
        return self._plus(other, -1)

    def _plus(self, other: Any, sign: int) -> "Radial":
        term = other if isinstance(other, Radial) else Radial(other)

        def expression() -> Any:
            if self.expression is None or term.expression is None:
                return None
            return self.expression + sign * term.expression

        return Radial(lambda s: self.of_s(s) + sign * term.of_s(s), self.p).known_as(expression)

    def derivatives(self, s: Floats, p: int) -> tuple[Floats, Floats]:
        """The first two derivatives in s: exact given an expression, else by differences."""
        if self.expression is not None:
            algebra = _algebra()
            first, second = (algebra.numeric(self.expression.diff(algebra.s, k))(s) for k in (1, 2))
            return first, second
        # In dimension p, a rule can turn over a relative change in s of 1/√p.
        s = np.maximum(s, 1e-6)
        return central_differences(lambda step: self.of_s(s + step), 0.02 * s / np.sqrt(p))


def central_differences(shifted: Callable[[Any], Floats], step: Any) -> tuple[Floats, Floats]:
    """The first two derivatives of `shifted` at 0, to sixth order in the step."""
    values = np.array([shifted(k * step) for k in range(-3, 4)])
    first = np.tensordot([-1, 9, -45, 0, 45, -9, 1], values, 1) / (60 * step)
    return first, np.tensordot([2, -27, 270, -490, 270, -27, 2], values, 1) / (180 * step**2)


def batched(function: Any, p: int) -> Callable[[Floats], Floats]:
    """A user's function of x as a function of a batch, whether or not it takes one."""
    if not callable(function) or hasattr(function, "free_symbols"):
        return Radial(function, p)
    trial = np.random.default_rng(0).normal(size=(3 if p == 2 else 2, p))
    try:
        takes_batches = np.shape(function(trial)) == (len(trial),)
    except (TypeError, ValueError, IndexError):
        takes_batches = False
    return function if takes_batches else lambda x: np.array([float(function(row)) for row in x])


def as_radial(function: Any, p: int) -> Radial:
    """A Radial from a Radial, a number, an expression in s, or a radial function of x."""
    of_batch = function if isinstance(function, Radial) else batched(function, p)
    if isinstance(of_batch, Radial):
        if of_batch.p not in (None, p):
            raise InputError(f"The estimator is for p = {of_batch.p}, not p = {p}.")
        return of_batch

    def of_s(s: Floats) -> Floats:
        parts = np.array_split(np.sqrt(s), 1 + len(s) * p // MOST_CELLS)
        return np.concatenate([of_batch(np.outer(r, np.eye(1, p))) for r in parts if len(r)])

    radial = Radial(of_s, p)
    trial = np.random.default_rng(1).normal(size=(4, p)) * np.array([[0.3], [0.9], [1.4], [4]])
    if not np.allclose(of_batch(trial), radial(trial), rtol=1e-7, equal_nan=True):
        raise InputError("This function does not depend on ‖x‖ alone. Use theory.simulate for it.")
    return radial


def _algebra() -> Any:
    from shrinkwise.theory import symbolic

    return symbolic
