"""The noisy data, its noise in units of the typical sd, and safe calls to a user's function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkwise.core.arrays import Floats, own_stream
from shrinkwise.core.errors import InputError

OPERATOR_PROBES = 64
EXACT_OPERATOR_SIZE = 2000


@dataclass(frozen=True)
class Noise:
    """A covariance Σ: `sd`² on the diagonal and nothing else, or any `operator`.

    `trace_variance` is the variance of `trace` where that had to be estimated.
    """

    unit: float
    trace: float
    square_trace: float
    sd: Floats
    operator: Any = None
    trace_variance: float = 0.0

    def times(self, vector: Floats) -> Floats:
        if self.operator is None:
            return self.sd**2 * vector
        return np.ravel(self.operator @ vector) / self.unit**2

    def quadratic(self, vector: Floats) -> float:
        if self.operator is None and self.sd.size == 1:
            return float(vector @ vector)
        return max(float(vector @ self.times(vector)), 0.0)

    @classmethod
    def independent(cls, sd: Floats, size: int) -> "Noise":
        if not (np.isfinite(sd).all() and sd.min() >= 0 and sd.max() > 0):
            raise InputError("sigma must be finite, never negative, and above 0 somewhere.")
        largest = float(sd.max())
        unit = largest * float(np.sqrt(np.mean((sd / largest) ** 2)))
        return cls(unit, size, size * float(np.mean((sd / unit) ** 4)), sd / unit)

    @classmethod
    def correlated(cls, cov: Any, size: int, rng: Any) -> "Noise":
        from scipy.sparse.linalg import LinearOperator, aslinearoperator

        if callable(cov) and not hasattr(cov, "shape"):
            cov = LinearOperator((size, size), matvec=cov, dtype=float)
        dense = not (callable(cov) or hasattr(cov, "tocsr"))
        operator = aslinearoperator(np.asarray(cov, dtype=float) if dense else cov)
        if operator.shape != (size, size):
            raise InputError(f"cov has shape {operator.shape}, but y has {size:,} points.")
        exact = dense or size <= EXACT_OPERATOR_SIZE
        signs = own_stream(rng)
        probes = (
            (np.eye(1, size, k)[0] for k in range(size))
            if exact
            else (
                signs.choice([-1.0, 1.0], size) / OPERATOR_PROBES**0.5
                for _ in range(OPERATOR_PROBES)
            )
        )
        if dense:
            traces, norms = np.diagonal(cov), np.hypot.reduce(cov, axis=0)
        else:
            images = ((probe, np.ravel(operator @ probe)) for probe in probes)
            traces, norms = np.array([(p @ image, np.hypot.reduce(image)) for p, image in images]).T
        left, right = signs.standard_normal((2, size))
        lopsided = abs(left @ (operator @ right) - right @ (operator @ left)) > 1e-6 * norms.sum()
        if lopsided or not (np.isfinite(norms).all() and traces.min() >= 0 < traces.sum()):
            raise InputError("cov must be finite, symmetric and positive semidefinite.")
        variance = traces.sum() / size
        error = 0.0 if exact else len(traces) * float(np.var(traces / variance, ddof=1))
        square = float(np.sum((norms / variance) ** 2))
        return cls(float(np.sqrt(variance)), size, square, np.ones(1), operator, error)


@dataclass(frozen=True)
class Problem:
    """`y` is flat and in the user's units. The function is given arrays of `shape` and `dtype`."""

    y: Floats
    shape: tuple[int, ...]
    dtype: Any
    noise: Noise
    poisson: bool
    step: float
    whole_steps: bool

    @classmethod
    def of(cls, y: Any, sigma: Any, cov: Any, rng: Any) -> "Problem":
        given = np.asarray(y)
        if given.dtype.kind not in "fiub" or given.size == 0 or not np.isfinite(given).all():
            raise InputError("y must be a non-empty array of finite real numbers.")
        flat, size = given.astype(np.float64, copy=False).ravel(), given.size
        poisson = isinstance(sigma, str) and sigma.lower() == "poisson"
        whole = given.dtype.kind != "f" or (_whole(flat[:100]) and _whole(flat))
        if (sigma is None) == (cov is None):
            raise InputError('Give the noise once: as sigma (an sd, or "poisson"), or as cov.')
        if poisson and not (whole and flat.min() >= 0 < flat.max()):
            raise InputError("Poisson data are whole counts, not all 0. Divide out any gain.")
        noise = _noise(np.sqrt(given, dtype=float) if poisson else sigma, cov, given.shape, rng)
        # A longer step blurs the rule; a shorter one seldom meets its jumps. This balances them.
        step = 0.45 * size**-0.2
        largest = max(flat.max(), -flat.min())
        if step * noise.unit < 1e-13 * largest:
            raise InputError("The noise is lost in the rounding of y. Subtract y's offset first.")
        single = given.dtype == np.float32 and step * noise.unit > 1e-4 * largest
        whole_steps = whole and noise.operator is None and noise.unit >= 1 and size > 20
        return cls(
            flat,
            given.shape,
            np.float32 if single else np.float64,
            noise,
            poisson,
            step,
            whole_steps,
        )

    def call(self, function: Callable[..., Any], *arguments: Floats) -> Floats:
        """The function may keep or change its arguments, so pass only arrays that are spare."""
        shaped = (a.astype(self.dtype, copy=False).reshape(self.shape) for a in arguments)
        answer = np.asarray(function(*shaped))
        if answer.shape != self.shape or answer.dtype.kind not in "fiub":
            raise InputError(
                f"f returned {answer.dtype} of shape {answer.shape}. It must return real numbers "
                f"of y's shape, {self.shape}."
            )
        return answer.astype(np.float64, copy=False).ravel()


def _whole(values: Floats) -> bool:
    return bool((values == np.rint(values)).all() and np.abs(values).max() < 2**31)


def _noise(sigma: Any, cov: Any, shape: tuple[int, ...], rng: Any) -> Noise:
    size = int(np.prod(shape))
    is_matrix = size > 1 and np.shape(sigma) == (size, size)
    if cov is not None or callable(sigma) or is_matrix:
        return Noise.correlated(sigma if cov is None else cov, size, rng)
    try:
        sd = np.asarray(sigma, dtype=float)
        return Noise.independent(
            sd.ravel() if sd.size == 1 else np.broadcast_to(sd, shape).ravel(), size
        )
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(
            f'sigma must be a number, an array of y\'s shape {shape}, a covariance or "poisson".'
        ) from error
