"""Simulated tables: the shapes that true effects take, with errors that vary fivefold."""

import zlib
from typing import NamedTuple

import numpy as np


def _some(rng, n, share):
    """A mask with a fixed share of rows set, and at least one."""
    return rng.permutation(n) < max(1, round(share * n))


def _signs(rng, n):
    return rng.choice([-1.0, 1.0], n)


# Each maps (rng, n, se) to the true effects. The constants of `auto` were chosen on these.
TUNED = {
    "normal": lambda r, n, se: r.normal(0, 1, n),
    "sparse": lambda r, n, se: _some(r, n, 0.2) * 1.5 * r.standard_t(5, n),
    "very sparse": lambda r, n, se: _some(r, n, 0.02) * 5 * _signs(r, n),
    "heavy-tailed": lambda r, n, se: r.standard_t(3, n),
    "skewed": lambda r, n, se: r.exponential(1.5, n),
    "two clusters": lambda r, n, se: 2.5 * _signs(r, n),
    "one-sided": lambda r, n, se: _some(r, n, 0.1) * 3.0,
    "off-centre": lambda r, n, se: 10 + _some(r, n, 0.3) * r.normal(0, 2, n),
    "near null": lambda r, n, se: r.normal(0, 0.25, n),
    "outliers": lambda r, n, se: r.normal(0, 0.5, n) + _some(r, n, 0.02) * 30 * _signs(r, n),
    "centre by se": lambda r, n, se: 1.5 * np.log(se) + r.normal(0, 0.4, n),
    "spread by se": lambda r, n, se: 1.2 * se * r.normal(0, 1, n),
}
HELD_OUT = {
    "wide": lambda r, n, se: r.normal(-2, 3, n),
    "uniform": lambda r, n, se: r.uniform(-2.5, 2.5, n),
    "three clusters": lambda r, n, se: r.choice([-4.0, 0.0, 3.0], n) + r.normal(0, 0.3, n),
    "log-normal": lambda r, n, se: -r.lognormal(0, 0.9, n),
    "sparse Laplace": lambda r, n, se: _some(r, n, 0.1) * r.laplace(0, 2, n),
    "curve by se": lambda r, n, se: 2 * np.log(se) ** 2 - np.log(se) + r.normal(0, 0.4, n) / se,
}
SHAPES = TUNED | HELD_OUT
SIZES = (40, 400, 4000)


class Table(NamedTuple):
    theta: np.ndarray
    se: np.ndarray

    @property
    def size(self):
        return 100 / self.se**2

    def draw(self, rng):
        return self.theta + self.se * rng.standard_normal(len(self.se))


def generator(shape, n, seed):
    return np.random.default_rng([zlib.crc32(shape.encode()), n, seed])


def make_table(shape, n, rng, equal_errors=False):
    se = np.ones(n) if equal_errors else np.exp(rng.uniform(-0.8, 0.8, n))
    return Table(SHAPES[shape](rng, n, se), se)


def depends_on_se(shape):
    return shape.endswith("by se")


def fresh_draws(shape, n, seed):
    """Tables of (x, se, theta), each with new effects, for comparing errors."""
    rng = generator(shape, n, seed)
    tables = [make_table(shape, n, rng) for _ in range({40: 300, 400: 100, 4000: 20}[n])]
    return [(table.draw(rng), table.se, table.theta) for table in tables]
