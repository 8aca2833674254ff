"""Standard errors that were themselves estimated: Smyth's (2004) moderation, and what remains."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import chdtri, digamma, gammaln, ndtr, stdtrit

from shrinkwise.arrays import Floats
from shrinkwise.rows.columns import Columns

MOST_PRIOR_DF = 200.0


@dataclass(frozen=True)
class VariancePrior:
    """True variances follow scale·df/χ²_df."""

    df: float
    scale: float

    @classmethod
    def of(cls, variances: Floats, df: Floats) -> "VariancePrior":
        """By maximum likelihood. limma's log moments are far noisier when rows have 1 or 2 df."""
        from scipy.optimize import minimize

        known = (variances > 0) & np.isfinite(variances) & (df > 0)
        variances, df = variances[known], np.minimum(df[known], 1e4)
        if not len(df):
            return cls(0.0, 0.0)
        typical = float(np.exp(np.log(variances).mean()))
        squares, (levels, counts) = df * variances / typical, np.unique(df, return_counts=True)

        def cost(logs: Floats) -> tuple[float, Floats]:
            prior_df, scale = np.exp(logs)
            ratio, half = squares / (prior_df * scale), (levels + prior_df) / 2
            spread, pull = np.log1p(ratio), (df + prior_df) @ (ratio / (1 + ratio)) - df.sum()
            value = counts @ (gammaln(half) - gammaln(prior_df / 2))
            value -= (df.sum() * logs.sum() + (df + prior_df) @ spread) / 2
            by_df = prior_df * (counts @ (digamma(half) - digamma(prior_df / 2)) - spread.sum())
            return -value / len(df), np.array([by_df + pull, pull]) / (-2 * len(df))

        # A few rows cannot show that their variances are equal, so they lend only a few df.
        most = np.log(min(max(len(df) - 1, 0.1), MOST_PRIOR_DF))
        bounds = [(np.log(0.1), most), (-60, 60)]
        options = {"ftol": 0, "gtol": 1e-10}
        best = minimize(cost, [min(1, most), 0], jac=True, bounds=bounds, options=options).x
        return cls(float(np.exp(best[0])), typical * float(np.exp(best[1])))

    def moderate(self, variances: Floats, df: Floats) -> Floats:
        """limma's posterior variance, (prior df·scale + df·variance)/(prior df + df)."""
        lent = self.df / (self.df + df)
        return lent * self.scale + (1 - lent) * np.where(df > 0, variances, 0)


def moderated(columns: Columns, counts: Floats | float = 1.0) -> Columns:
    """With se² replaced by its posterior mean. se²·counts is what the rows have in common."""
    if columns.df is None:
        return columns
    empty = np.isnan(columns.x) | ((columns.x == 0) & (columns.se == 0) & np.isscalar(counts))
    df = np.where(empty | np.isnan(columns.df), np.inf, columns.df)
    unit = float(np.max(columns.se, where=np.isfinite(columns.se), initial=0)) or 1.0
    variances = (columns.se / unit) ** 2 * counts
    prior = VariancePrior.of(variances[~empty], df[~empty])
    if prior.df == 0:
        return replace(columns, df=None)
    df = np.where(np.isfinite(variances) | (df == 0), df, np.inf)
    se = unit * np.sqrt(prior.moderate(variances, df) * _inflation(df + prior.df) / counts)
    return replace(columns, se=se, df=df + prior.df, prior_df=prior.df)


def _inflation(df: Floats) -> Floats:
    """The variance of Student's t. Below 3 df, where that explodes, what matches its 95% range."""
    inflation = 1 / (1 - 2 / np.maximum(df, 3))
    few = df < 3
    inflation[few] = np.maximum((stdtrit(np.maximum(df[few], 1), 0.975) / 1.96) ** 2, 3)
    return inflation


@cache
def _quadrature(size: int) -> tuple[Floats, Floats, Floats]:
    """Gauss–Hermite shares, and the log ratios at their nodes on a grid of 1/df."""
    nodes, shares = np.polynomial.hermite_e.hermegauss(size)
    inverse = np.linspace(0, 1, 401)
    df = 1 / np.maximum(inverse, 1e-12)
    return (
        shares / shares.sum(),
        inverse,
        np.log(df / chdtri(df, ndtr(nodes)[:, None]) / _inflation(df)),
    )


def noise_shares(size: int) -> Floats:
    return _quadrature(size)[0]


def noise_ratios(df: Floats, size: int) -> Floats:
    """Values of (true variance)/(its mean), as an array (size, rows), with `noise_shares`."""
    _, inverse, logs = _quadrature(size)
    return np.exp([np.interp(1 / df, inverse, row) for row in logs])
