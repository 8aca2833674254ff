"""Bayes's rule for one multivariate normal prior, taken at several scales, at many rows at once.

Arrays start with an axis of scales. With prior covariance U and noise N, Q is (U + N)⁻¹.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import lapack

from shrinkwise.core.arrays import Floats
from shrinkwise.core.threads import once
from shrinkwise.outcomes.sharing.vectors import BLANK, Vectors

SIDE_BY_SIDE = 48  # Up to this size, matrices are factored faster together than one by one.
NO_STRETCH = np.ones(1)


@dataclass(frozen=True)
class Pattern:
    """θ = centre + scale·(mean + N(0, diag(own) + loadings·loadingsᵀ)), for each of the `scales`.

    `own` is one variance an outcome, in a column; or one a cell.
    """

    mean: Floats
    own: Floats
    loadings: Floats
    scales: Floats = field(default_factory=lambda: np.ones(1))

    @classmethod
    def independent(cls, own: Floats) -> "Pattern":
        return cls(np.zeros(len(own)), own, np.empty((len(own), 0)))

    @property
    def rank(self) -> int:
        return self.loadings.shape[1]

    @property
    def covariance(self) -> Floats:
        return np.diag(self.own[:, 0]) + self.loadings @ self.loadings.T

    def given(self, rows: Vectors, center: Floats, stretch: Floats = NO_STRETCH) -> "Conditioned":
        """Each row's scales are multiplied by its `stretch`."""
        kind = LowRank if rows.correlation is None else Dense
        return kind(self, rows, center, stretch)


class Conditioned(ABC):
    """`score` is Q(x − prior mean), and Q = diag(`flat`) + `sign`·Σₖ root[k]·root[k]ᵀ."""

    log_density: Floats
    score: Floats
    flat: Floats
    sign: int

    def __init__(self, pattern: Pattern, rows: Vectors, center: Floats, stretch: Floats) -> None:
        self.pattern, self.rows, self.scale = pattern, rows, pattern.scales[:, None, None] * stretch
        self.center, self.own = center, self.scale**2 * pattern.own
        self._solve(rows.x - (center[:, None] + self.scale * pattern.mean[:, None]))

    @abstractmethod
    def _solve(self, residual: Floats) -> None: ...

    @property
    @abstractmethod
    def root(self) -> Floats: ...

    @property
    @abstractmethod
    def covariance(self) -> tuple[Floats, Floats, Floats]:
        """The posterior's, as diag(first) + Σₖ second[k]·third[k]ᵀ."""

    @abstractmethod
    def log_odds_of_reference(self) -> Floats:
        """How much likelier each cell's x is, given the others, if its θ is at the reference."""

    @once
    def precision(self) -> Floats:
        """The diagonal of Q."""
        return self.flat + self.sign * _dots(self.root, self.root)

    def by_log_scale(self) -> Floats:
        """The derivative of `log_density`: gᵀUg − tr QU for the score g, and the mean's part."""
        loadings, mean = self.pattern.loadings, self.pattern.mean
        along, passed = loadings.T @ self.score, loadings.T @ self.root
        shared = _dots(along, along) - (loadings**2).sum(axis=1) @ self.flat
        shared -= self.sign * np.einsum("akjn,akjn->an", passed, passed)
        own = (self.own * (self.score**2 - self.precision)).sum(axis=1)
        return own + self.scale[:, 0] * (self.scale[:, 0] * shared + mean @ self.score)

    def summed_precision(self, share: Floats) -> Floats:
        """Σ share·Q over the rows and scales."""
        roots = (self._by_outcome * np.sqrt(share)[:, None]).reshape(self.rows.width, -1)
        return self.sign * (roots @ roots.T) + np.diag(np.einsum("ajn,an->j", self.flat, share))

    @once
    def _by_outcome(self) -> Floats:
        return np.ascontiguousarray(np.moveaxis(self.root, 2, 0))

    @once
    def mean(self) -> Floats:
        return self.rows.x - self.rows.times_noise(self.score)

    @once
    def variance(self) -> Floats:
        diagonal, left, right = self.covariance
        return np.maximum(diagonal + _dots(left, right), 0)

    def _against_the_rest(self, miss: Floats, variance: Floats) -> Floats:
        """log N(miss; 0, variance), less the log density of each cell given its row's others."""
        precision = np.maximum(self.precision, 1 / BLANK)
        odds = self.score**2 / precision - miss**2 / variance - np.log(precision * variance)
        return np.where(self.rows.seen, odds / 2, 0)


class LowRank(Conditioned):
    """With independent noise, Woodbury's identity leaves a matrix the size of the rank."""

    sign = -1

    def _solve(self, residual: Floats) -> None:
        loadings, rank = self.pattern.loadings, self.pattern.rank
        self.flat = np.reciprocal(self.rows.variance + self.own)
        logs = -np.log(self.flat).sum(axis=1)
        self.factors: Floats = np.empty((len(residual), 0, 0, len(self.rows)))
        if rank:
            products = (loadings[:, :, None] * loadings[:, None]).reshape(-1, rank * rank)
            gram = products.T @ self.flat
            gram *= self.scale**2
            gram[:, :: rank + 1] += 1
            self.factors = _inverse_root(gram.reshape(len(gram), rank, rank, -1), 1.0)
            found = _solved(self.factors, self.scale * (loadings.T @ (self.flat * residual)))[1]
            residual -= loadings @ (self.scale * found)
            logs += _log_determinant(self.factors) + _dots(found, found)
        self.score = self.flat * residual
        self.log_density = -(logs + _dots(self.score, residual)) / 2

    @once
    def root(self) -> Floats:
        root = self.pattern.loadings @ (self.scale[:, None] * self.factors)
        return np.multiply(root, self.flat[:, None], out=root)

    @once
    def covariance(self) -> tuple[Floats, Floats, Floats]:
        side = self.rows.variance * self.root
        return self.rows.variance * self.flat * self.own, side, side

    def log_odds_of_reference(self) -> Floats:
        return self._against_the_rest(self.rows.x - self.rows.reference, self.rows.variance)


class Dense(Conditioned):
    """With correlated noise, each row has a whole matrix to factor."""

    sign = 1

    def _solve(self, residual: Floats) -> None:
        rows, loadings, each = self.rows, self.pattern.loadings, np.arange(self.rows.width)
        total = self.scale[:, None] ** 2 * (loadings @ loadings.T)[:, :, None] + rows.side_by_side
        total[:, each, each] += self.own + BLANK * ~rows.seen
        self.whole = _inverse_root(total, 1e-12 * rows.variance)
        white, self.score = _solved(self.whole, residual)
        self.flat = np.zeros_like(residual)
        self.log_density = -(_log_determinant(self.whole) + _dots(white, white)) / 2

    @property
    def root(self) -> Floats:
        return self.whole

    @once
    def covariance(self) -> tuple[Floats, Floats, Floats]:
        """As UQN, which loses no digits whether the prior or the noise is the wider."""
        loadings = self.pattern.loadings
        by_prior = loadings @ (self.scale[:, None] ** 2 * (loadings.T @ self.root))
        by_prior += self.own[:, None] * self.root
        return self.flat, by_prior, self.rows.times_noise(self.root)

    def log_odds_of_reference(self) -> Floats:
        """The other cells also say what this one's noise was."""
        rows, passed = self.rows, _dots(self.covariance[2], self.root)
        lever = passed / np.maximum(self.precision, 1 / BLANK)
        variance = np.maximum(self.variance + lever * passed, 1e-12 * rows.variance)
        return self._against_the_rest(self.mean - rows.reference + lever * self.score, variance)


def _dots(a: Floats, b: Floats) -> Floats:
    """Summed over the second axis."""
    return np.einsum("ak...,ak...->a...", a, b)


def _solved(root: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Kv and KᵀKv."""
    white = np.einsum("akjn,ajn->akn", root, values)
    return white, np.einsum("akjn,akn->ajn", root, white)


def _log_determinant(root: Floats) -> Floats:
    return -2 * np.log(np.einsum("akkn->akn", root)).sum(axis=1)


def _inverse_root(matrices: Floats, least_pivot: float | Floats) -> Floats:
    """The lower triangular K with KᵀK = M⁻¹, for an array (scales, size, size, rows).

    The array is used up.
    """
    size = matrices.shape[1]
    if size > SIDE_BY_SIDE:
        each = np.ascontiguousarray(np.moveaxis(matrices, 3, 1)).reshape(-1, size, size)
        # A relative 10⁻¹³ on the diagonal outweighs the rounding errors.
        each.reshape(len(each), -1)[:, :: size + 1] *= 1 + 1e-13
        for matrix in each:
            lower = lapack.dpotrf(matrix.T, overwrite_a=True)[0]
            matrix[:] = lapack.dtrtri(lower, overwrite_c=True)[0].T
        return np.ascontiguousarray(np.moveaxis(each.reshape(len(matrices), -1, size, size), 1, 3))
    # Row k of the matrix is read for the last time as that of the root takes its place.
    root, least = matrices, np.broadcast_to(least_pivot, matrices.shape[2:])
    for k in range(size):
        pivot, back = matrices[:, k, k], root[:, k, :k]
        if k:
            white, back = _solved(root[:, :k, :k], matrices[:, k, :k])
            pivot = np.maximum(pivot - _dots(white, white), least[k])
        root[:, k, k] = pivot**-0.5
        root[:, k, :k] = -root[:, k, k, None] * back
        root[:, k, k + 1 :] = 0
    return root
