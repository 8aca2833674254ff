"""James–Stein for X ~ N_p(θ, σ²I), with σ² known only through an independent S ~ σ²χ²_k."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import InputError
from shrinkwise.theory.closed_forms import harmonic_power
from shrinkwise.theory.estimators import Radial, vectors
from shrinkwise.theory.improvement import NoImprovementError
from shrinkwise.theory.risks import expectation


@dataclass(frozen=True)
class UnknownVariance:
    """Corrections to the unbiased loss have the form −eS + dS²/s.

    That the unbiased loss can be improved is due to Fourdrinier and Wells (1995). Norms are
    ‖θ‖/σ, and risks are in units of σ² (σ⁴ for loss risks).
    """

    p: int
    k: int

    def __post_init__(self) -> None:
        harmonic_power(self.p)
        if not self.k >= 1:
            raise InputError(f"k must be at least 1, not {self.k}.")

    @property
    def constant(self) -> float:
        return (self.p - 2) / (self.k + 2)

    def _ratio(self, x: Any, residual: Any) -> Any:
        return np.asarray(residual) / np.sum(vectors(x, self.p) ** 2, axis=-1)

    def estimate(self, x: Any, residual: Any) -> Floats:
        """(1 − cS/s)x, where `residual` is S."""
        return np.expand_dims(1 - self.constant * self._ratio(x, residual), -1) * x

    def unbiased(self, x: Any, residual: Any) -> Any:
        """pS/k − c²S²/s."""
        return self.corrected(x, residual, 0, 0)

    def corrected(self, x: Any, residual: Any, e: float, d: float) -> Any:
        return residual * (self.p / self.k - e + (d - self.constant**2) * self._ratio(x, residual))

    def improved(self, x: Any, residual: Any) -> Any:
        """A loss estimator that is proved to dominate the unbiased one."""
        return self.corrected(x, residual, *self.improvement())

    def risk(self, norms: Any) -> Any:
        gain = self.constant**2 * self.k * (self.k + 2)
        return expectation(Radial(lambda s: self.p - gain / s), self.p, norms)

    def loss_risk_change(self, e: float, d: float, norms: Any) -> Any:
        """The exact loss risk of the corrected estimator minus that of the unbiased one."""
        return expectation(Radial(lambda s: self._change(e, d, 1 / s, s**-2.0)), self.p, norms)

    def _change(self, e: Any, d: Any, first: Any, second: Any, number: Any = float) -> Any:
        """By Stein's lemma and the moments of S, given E(1/s) and E(1/s²)."""
        p, k = number(self.p), number(self.k)
        c, square, fourth = (p - 2) / (k + 2), k * (k + 2), (k + 4) * (k + 6)
        cross = (p - 4) * (1 + c * (k + 4)) - c * c * fourth
        by_first = 8 * e * c * c + 8 * d * p / k - 2 * e * d * (k + 4)
        by_second = d * d * fourth + 4 * d * cross
        return square * (e * e + by_first * first + by_second * second) - 4 * p * e

    def improvement(self) -> tuple[float, float]:
        """(e, d), chosen for its least gain over θ and then checked by exact root counting.

        s is a Poisson mixture of χ² variables with q ≥ p degrees of freedom, so it is enough that
        the change is negative for each q.
        """
        from shrinkwise.theory import symbolic

        if self.p <= 4:
            raise NoImprovementError(f"The loss risk is finite only for p > 4, and p = {self.p}.")
        q = self.p - 1 + np.geomspace(1, 1e6 * (self.p + self.k), 400)
        moments = 1 / (q - 2), 1 / ((q - 2) * (q - 4))
        ratios = np.geomspace(1e-6, 1e6, 1201)[:, None]
        ahead, back = (self._change(t, t * ratios, *moments) for t in (1, -1))
        slope, curve = (ahead - back) / 2, (ahead + back) / 2
        steps = np.maximum((-slope / curve).min(axis=1, keepdims=True) / 2, 0)
        best = (steps * (slope + steps * curve)).max(axis=1).argmin()
        e, d = float(steps[best, 0]), float(steps[best, 0] * ratios[best, 0])
        freedom, exact = symbolic.s, symbolic.exact
        exact_moments = 1 / (freedom - 2), 1 / ((freedom - 2) * (freedom - 4))
        if symbolic.sign(self._change(exact(e), exact(d), *exact_moments, exact), self.p) != -1:
            raise NoImprovementError(f"No correction −eS + dS²/s was proved for {self!r}.")
        return e, d
