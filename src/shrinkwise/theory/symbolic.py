"""Exact algebra in s = ‖x‖²: signs by root counting, and safe evaluation of expressions."""

from collections.abc import Callable
from typing import Any

import mpmath
import numpy as np
import sympy

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import InputError

s = sympy.Symbol("s", positive=True)
SMALLEST_S = "1e-60"  # Stands for the limit at 0.


def exact(number: float) -> Any:
    """The rational that a float's shortest decimal form means."""
    return sympy.Rational(repr(float(number)))


def require_expression(expression: Any) -> None:
    if not isinstance(expression, sympy.Expr):
        raise InputError(f"Expected a SymPy expression, not {expression!r}. Text is not parsed.")


def in_s(expression: Any) -> Any:
    """A user's expression in one symbol, rewritten in ours, with its floats made exact."""
    require_expression(expression)
    if len(expression.free_symbols) > 1:
        names = sorted(map(str, expression.free_symbols))
        raise InputError(f"Use one symbol, for s = ‖x‖², not {names}. Substitute numbers first.")
    renamed = expression.subs(dict.fromkeys(expression.free_symbols, s))
    return renamed.xreplace({value: exact(value) for value in renamed.atoms(sympy.Float)})


def laplacian(function: Any, p: int) -> Any:
    return 4 * s * function.diff(s, 2) + 2 * p * function.diff(s)


def as_rational(expression: Any) -> tuple[Any, Any] | None:
    """Numerator and denominator as polynomials over the rationals, if it has that form."""
    if expression is None or expression.is_rational_function(s) is not True:
        return None
    top, bottom = (sympy.Poly(part, s) for part in sympy.fraction(sympy.cancel(expression)))
    return (top, bottom) if all(q.domain.is_QQ or q.domain.is_ZZ for q in (top, bottom)) else None


def sign(expression: Any, low: Any = 0, high: Any = None) -> int | None:
    """−1, 0 or 1 if a rational function never changes sign between `low` and `high`; else None."""
    parts = as_rational(expression)
    if parts is None or _roots_inside(parts[1], low, high):
        return None
    product = parts[0] * parts[1]
    if product.is_zero:
        return 0
    scale, factors = product.sqf_list()
    odd = [factor for factor, power in factors if power % 2]
    if any(_roots_inside(factor, low, high) for factor in odd):
        return None
    inside = low + 1 if high is None else (low + high) / sympy.Integer(2)
    return int(sympy.sign(scale * sympy.prod(factor.eval(inside) for factor in odd)))


def _roots_inside(polynomial: Any, low: Any, high: Any) -> bool:
    ends = sum(end is not None and polynomial.eval(end) == 0 for end in (low, high))
    return bool(polynomial.sqf_part().count_roots(low, high) > ends)


def final_sign(expression: Any) -> int | None:
    """The sign of a rational function for all large s."""
    parts = as_rational(expression)
    return None if parts is None else int(sympy.sign(parts[0].LC() * parts[1].LC()))


def pole_order(expression: Any) -> int | None:
    """k, for a rational function that grows as s^−k at 0 and has no other pole at s > 0."""
    parts = as_rational(expression)
    if parts is None or _roots_inside(parts[1], 0, None):
        return None
    return int(parts[1].monoms()[-1][0])


def numeric(expression: Any) -> Callable[[Floats], Floats]:
    """A function of an array of s. Where floats would cancel or overflow, it uses mpmath."""
    fast = sympy.lambdify(s, expression, ["scipy", "numpy"], cse=True)
    precise = sympy.lambdify(s, expression, "mpmath", cse=True)

    def in_floats(values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.real(fast(values)) + np.zeros(len(values))

    def in_mpmath(values: Floats) -> Floats:
        result = np.empty(len(values))
        for i, value in enumerate(values):
            with mpmath.workdps(40 + 6 * round(abs(np.log10(value or float(SMALLEST_S))))):
                try:
                    result[i] = mpmath.re(precise(mpmath.mpf(value or SMALLEST_S)))
                except ZeroDivisionError:
                    result[i] = np.inf
        return result

    edges = np.geomspace(1.3e-12, 1.7e17, 88)
    try:
        agrees = np.isclose(in_floats(edges), in_mpmath(edges), rtol=1e-12, atol=1e-300)
    except (NameError, TypeError):  # A special function that SciPy lacks.
        return in_mpmath
    trusted = np.append(agrees[0], agrees) & np.append(agrees, agrees[-1])

    def evaluate(values: Floats) -> Floats:
        result = in_floats(values)
        doubtful = ~(trusted[np.searchsorted(edges, values)] & np.isfinite(result))
        result[doubtful] = in_mpmath(values[doubtful])
        return result

    return evaluate
