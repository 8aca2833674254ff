"""Simulated tables of counts: the shapes that true rates take, and the true prior's own rule."""

import zlib
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax, xlogy

import shrinkwise as sw


def _or(rng, n, share, value, others):
    return np.where(rng.random(n) < share, value, others)


# Each holds a function from (rng, n) to the true rates, and the range of the trials or exposures.
# The constants of `auto` were chosen on those above each blank line, with seed 0.
RATES = {
    "beta": (lambda r, n: r.beta(4, 12, n), (5, 80)),
    "two clusters": (lambda r, n: r.choice([0.15, 0.55], n), (5, 80)),
    "half zeros": (lambda r, n: _or(r, n, 0.5, 0, r.beta(6, 14, n)), (5, 80)),
    "rare beta": (lambda r, n: r.beta(0.6, 400, n), (30, 3000)),
    "narrow beta": (lambda r, n: r.beta(300, 900, n), (20, 400)),
    "logit-normal": (lambda r, n: expit(r.normal(-3, 1, n)), (10, 500)),

    "three clusters": (lambda r, n: r.choice([0.05, 0.4, 0.8], n, p=[0.5, 0.3, 0.2]), (5, 80)),
    "zeros and ones": (lambda r, n: _or(r, n, 0.4, r.random(n) < 0.5, r.beta(5, 5, n)), (3, 40)),
    "rare, with zeros": (lambda r, n: _or(r, n, 0.7, 0, r.beta(3, 500, n)), (50, 2000)),
    "few high": (lambda r, n: _or(r, n, 0.03, r.beta(8, 8, n), r.beta(40, 760, n)), (20, 600)),
    "U-shaped beta": (lambda r, n: r.beta(0.4, 0.6, n), (2, 30)),
    "uniform": (lambda r, n: r.uniform(0.3, 0.6, n), (30, 1000)),
}  # fmt: skip
COUNTS = {
    "gamma": (lambda r, n: r.gamma(5, 0.2, n), (1, 40)),
    "two clusters": (lambda r, n: r.choice([0.6, 2.0], n), (2, 30)),
    "half zeros": (lambda r, n: _or(r, n, 0.5, 0, r.gamma(6, 0.3, n)), (1, 20)),
    "rare gamma": (lambda r, n: r.gamma(0.8, 0.1, n), (0.3, 8)),
    "narrow gamma": (lambda r, n: r.gamma(100, 0.01, n), (5, 200)),
    "log-normal": (lambda r, n: r.lognormal(0, 0.8, n), (0.5, 30)),

    "three clusters": (lambda r, n: r.choice([0.2, 1.5, 5.0], n, p=[0.5, 0.3, 0.2]), (1, 15)),
    "mostly zeros": (lambda r, n: _or(r, n, 0.85, 0, r.gamma(3, 1, n)), (0.5, 10)),
    "rare, with zeros": (lambda r, n: _or(r, n, 0.5, 0, r.gamma(4, 1e-4, n)), (300, 8000)),
    "few high": (lambda r, n: _or(r, n, 0.03, r.gamma(9, 0.5, n), r.gamma(50, 0.02, n)), (2, 60)),
    "wide gamma": (lambda r, n: r.gamma(1.5, 20, n), (0.05, 2)),
    "uniform": (lambda r, n: r.uniform(0.5, 1.5, n), (10, 300)),
}  # fmt: skip
SHAPES = {"rates": RATES, "counts": COUNTS}
VERBS = {"rates": sw.shrink_rates, "counts": sw.shrink_counts}
CONJUGATE = {"rates": "beta-binomial", "counts": "poisson-gamma"}


class CountTable(NamedTuple):
    kind: str
    theta: np.ndarray
    size: np.ndarray

    def draw(self, rng):
        if self.kind == "rates":
            return rng.binomial(self.size.astype(int), self.theta)
        return rng.poisson(self.size * self.theta)

    def error(self, estimate):
        return np.sum((estimate - self.theta) ** 2)


def count_generator(kind, shape, n, seed):
    return np.random.default_rng([zlib.crc32((kind + shape).encode()), n, seed])


def make_count_table(kind, shape, n, rng):
    rates, sizes = SHAPES[kind][shape]
    size = np.exp(rng.uniform(*np.log(sizes), n))
    return CountTable(kind, rates(rng, n), size.round() if kind == "rates" else size)


def is_conjugate(shape):
    return shape.endswith(("beta", "gamma"))


@cache
def _true_prior(kind, shape):
    """As 1,000 atoms, which are closer together in the tails."""
    values = np.sort(SHAPES[kind][shape][0](np.random.default_rng(0), 4_000_000))
    starts = np.unique(
        (len(values) * np.sin(np.linspace(0, np.pi / 2, 1001)[:-1]) ** 2).astype(int)
    )
    counts = np.diff(starts, append=len(values))
    return np.add.reduceat(values, starts) / counts, counts


def true_rule(kind, shape, k, size):
    atoms, counts = _true_prior(kind, shape)
    k, size = k[:, None], size[:, None]
    logs = xlogy(k, atoms) + (xlogy(size - k, 1 - atoms) if kind == "rates" else -size * atoms)
    return softmax(logs + np.log(counts), axis=1) @ atoms
