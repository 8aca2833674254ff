"""Rates from counts, with a beta prior whose mean and spread may follow the number of trials.

A row's prior has mean μ = expit(offset + line) and concentration 1/(V μ(1 − μ)), so V is about the
variance of its logit. Flat in the trials, that is the plain beta-binomial model.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betainc, betaincinv, betaln, digamma, expit, gammaln, logit, softmax

from shrinkwise.arrays import Floats, Indices, PerRow
from shrinkwise.errors import FitError
from shrinkwise.methods.mixture.blend import LEAST_SHARE, SIZE_TRENDS
from shrinkwise.methods.mixture.model import CURVE_REACH
from shrinkwise.methods.mixture.solver import inverse_root
from shrinkwise.posterior import Posterior, join, mix
from shrinkwise.rows.source import BLOCK_ROWS, in_threads

STRAY_EVIDENCE = 6.0  # The gain in log-likelihood that admits a share of rates from anywhere.
MOST_CONCENTRATION = 1e9
FITTED_ROWS = 40_000


@dataclass(frozen=True)
class Counts(PerRow):
    """`size` is the standardised log of the trials; `offset` has variance `offset_variance`."""

    successes: Floats
    trials: Floats
    size: Floats
    offset: Floats
    offset_variance: Floats
    weight: Floats

    def distinct(self) -> tuple["Counts", Indices]:
        """Equal rows once, with their weights added up; and the place of each row among those."""
        span = self.trials.max() + 1
        if self.offset.any() or span > 1 << 26:
            return self, np.arange(len(self.trials))
        _, first, inverse = np.unique(self.trials * span + self.successes, True, True)
        return replace(self.take(first), weight=np.bincount(inverse, self.weight)), inverse

    def representative(self) -> "Counts":
        """For fitting: the distinct rows or, if those are too many, evenly spaced ones."""
        rows = self.distinct()[0]
        if len(rows.trials) <= FITTED_ROWS or not self.offset.any():
            return rows
        mean = expit(self.offset)
        surprise = (self.successes - self.trials * mean) / np.sqrt(self.trials * mean * (1 - mean))
        order = np.lexsort((surprise, np.rint(2 * self.size)))
        step = len(order) // FITTED_ROWS + 1
        # The most surprising rows weigh most on the spread, so all of those are kept.
        rare = np.abs(surprise[order]) > np.quantile(
            np.abs(surprise), 1 - FITTED_ROWS / len(order) / 3
        )
        usual = order[~rare][step // 2 :: step]
        weight = np.append(np.ones(rare.sum()), np.full(len(usual), np.sum(~rare) / len(usual)))
        return replace(self.take(np.append(order[rare], usual)), weight=weight)


@dataclass(frozen=True)
class BetaLaw:
    """Each row's posterior as the beta law with its mean and variance."""

    a: Floats
    b: Floats

    @classmethod
    def matching(cls, mean: Floats, variance: Floats) -> "BetaLaw":
        concentration = np.maximum(mean * (1 - mean) / variance - 1, 1e-3)
        return cls(mean * concentration, (1 - mean) * concentration)

    def at_most(self, value: float) -> Floats:
        return betainc(self.a, self.b, np.clip(value, 0, 1))

    def at_least(self, value: float) -> Floats:
        return betainc(self.b, self.a, np.clip(1 - value, 0, 1))

    def quantile(self, p: float) -> Floats:
        return betaincinv(self.a, self.b, p)

    def moments(self) -> tuple[Floats, Floats]:
        mean = self.a / (self.a + self.b)
        return mean, mean * (1 - mean) / (self.a + self.b + 1)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.beta(self.a, self.b, (count, len(self.a)))

    @property
    def square_variance(self) -> Floats:
        """Var[(θ − mean)²]."""
        a, b, total = self.a, self.b, self.a + self.b
        excess = (
            6 * ((a - b) ** 2 * (total + 1) / (a * b) - total - 2) / ((total + 2) * (total + 3))
        )
        return (2 + excess) * self.moments()[1] ** 2


@dataclass(frozen=True)
class BetaPrior:
    """`values` are the coefficients of the logit mean, then of log V, for 1, size and size²."""

    values: Floats
    stray: float
    directions: Floats

    def shapes(self, counts: Counts) -> tuple[Floats, Floats, Floats]:
        """a, b, and the share of V that is the prior's own."""
        line, log_spread = self.values.reshape(2, -1) @ _basis(counts, len(self.values) // 2)
        line, own = np.clip(counts.offset + line, -35, 35), np.exp(np.clip(log_spread, -50, 50))
        mean, rest = expit(line), expit(-line)
        spread = own + counts.offset_variance + 1 / (MOST_CONCENTRATION * mean * rest)
        return 1 / (spread * rest), 1 / (spread * mean), own / spread

    def log_terms(self, counts: Counts, a: Floats, b: Floats) -> tuple[Floats, Floats]:
        """The log-likelihood less the binomial coefficient, and the chance of being a stray."""
        k, n = counts.successes, counts.trials
        regular = (
            np.log1p(-self.stray) + _log_rise(a, k) + _log_rise(b, n - k) - _log_rise(a + b, n)
        )
        if not self.stray:
            return regular, np.zeros(len(k))
        strays = np.log(self.stray) + betaln(k + 1, n - k + 1)
        return np.logaddexp(regular, strays), expit(strays - regular)

    def moments(self, counts: Counts) -> tuple[Floats, Floats]:
        k, n, (a, b, _) = counts.successes, counts.trials, self.shapes(counts)
        mean, variance = BetaLaw(a + k, b + n - k).moments()
        if not self.stray:
            return mean, variance
        chance, (free, spread) = (
            self.log_terms(counts, a, b)[1],
            BetaLaw(k + 1, n - k + 1).moments(),
        )
        between = chance * (1 - chance) * (free - mean) ** 2
        return mean + chance * (free - mean), variance + chance * (spread - variance) + between

    def posterior(self, counts: Counts) -> Posterior:
        """About x = 0, so that `shift` is the estimate."""
        mean, variance = self.moments(counts)
        # Secants over one sd each way, since the estimates are far from linear in log V.
        sides = [
            np.array([replace(self, values=self.values + step).moments(counts) for step in steps])
            for steps in (self.directions, -self.directions)
        ]
        factor, by_variance = ((sides[0] - sides[1]) / 2).transpose(1, 0, 2)
        noise = (mean * (1 - mean) - variance) / np.maximum(counts.trials, 1)
        square = BetaLaw.matching(mean, variance).square_variance
        return Posterior(mean, variance, square, factor, by_variance @ counts.weight, noise)


def _log_rise(start: Floats, steps: Floats) -> Floats:
    """log Γ(start + steps) − log Γ(start), by Stirling's series where that would cancel."""
    end = start + steps
    stirling = (
        (start - 0.5) * np.log1p(steps / start)
        + steps * (np.log(end) - 1)
        - steps / (12 * start * end)
    )
    small = start < 100
    stirling[small] = gammaln(end[small]) - gammaln(start[small])
    return stirling


def _basis(counts: Counts, terms: int) -> Floats:
    size = np.clip(counts.size, -CURVE_REACH, CURVE_REACH)
    return np.array([np.ones(len(size)), size, size * size - 1][:terms])


class _Objective:
    """The penalised log-likelihood, and each row's gradient of it."""

    def __init__(self, counts: Counts, terms: int, stray: float) -> None:
        self.counts, self.stray, self.basis = counts, stray, _basis(counts, terms)
        self.ridge = np.array([[0, 0.1, 0.1][:terms], [0, 6, 16][:terms]]).ravel()
        rate = overall_rate(counts)
        # V is held off 0, relative to the noise of a typical row, and off a U-shaped prior.
        typical = np.exp(np.average(np.log(counts.trials), weights=counts.weight))
        self.small, self.large = -np.log(typical * rate * (1 - rate)), -np.log(rate * (1 - rate))

    def __call__(self, values: Floats) -> tuple[float, Floats]:
        counts, terms = self.counts, len(self.basis)
        prior = BetaPrior(values, self.stray, np.empty(0))
        a, b, own = prior.shapes(counts)
        logs, strays = prior.log_terms(counts, a, b)
        k, n, weight = counts.successes, counts.trials, counts.weight * (1 - strays)
        both = digamma(a + b + n) - digamma(a + b)
        by_a = a * (digamma(a + k) - digamma(a) - both)
        by_b = b * (digamma(b + n - k) - digamma(b) - both)
        by_line = (by_a * a - by_b * b) / (a + b)
        gradient = (np.array([by_line, -own * (by_a + by_b)]) * weight @ self.basis.T).ravel()
        # Half a success and half a failure keep the mean inside (0, 1), as Jeffreys's prior does.
        level = values[0] + np.average(counts.offset, weights=counts.weight)
        above, below = values[terms] - self.small, self.large - values[terms]
        value = counts.weight @ logs - self.ridge @ values**2 / 2
        value -= 0.5 * np.logaddexp(0, [level, -level]).sum()
        value -= 0.3 * np.logaddexp(0, -above) + 0.5 * np.logaddexp(0, -below)
        gradient[0] += 0.5 - expit(level)
        gradient[terms] += 0.3 * expit(-above) - 0.5 * expit(-below)
        return float(value), gradient - self.ridge * values

    def maximise(self, start: Floats) -> tuple[float, BetaPrior]:
        values, (value, gradient) = start, self(start)
        for _ in range(200):
            bends = np.array(
                [gradient - self(values + step)[1] for step in 1e-4 * np.eye(len(start))]
            )
            curvature, directions = np.linalg.eigh((bends + bends.T) / 2e-4)
            step = directions @ (gradient @ directions / np.maximum(np.abs(curvature), 1e-3))
            done = gradient @ step < 1e-6
            step /= max(1, np.abs(step).max() / 2)
            while not done and (trial := self(values + step))[0] < value:
                step /= 2
                done = gradient @ step < 1e-8  # What is left to gain is rounding error.
            if done:
                information = directions * np.maximum(curvature, 0.25) @ directions.T
                return value, BetaPrior(values + step, self.stray, inverse_root(information))
            values, (value, gradient) = values + step, trial
        raise FitError("The prior of the rates did not converge. Please report this.")


def overall_rate(counts: Counts) -> float:
    return float((counts.weight @ counts.successes + 0.5) / (counts.weight @ counts.trials + 1))


@dataclass(frozen=True)
class BetaBlend:
    priors: tuple[BetaPrior, ...]
    shares: Floats

    @classmethod
    def of(cls, counts: Counts) -> "BetaBlend":
        rows, counts = len(counts.trials), counts.representative()
        start = np.array([0 if counts.offset.any() else logit(overall_rate(counts)), -2.0])
        fits = [_Objective(counts, 1, 0.0).maximise(start)]
        value, prior = _with_strays(counts, start, rows)
        if value > fits[0][0] + STRAY_EVIDENCE:
            fits = [(value, prior)]
        for terms, (_, weight, fewest) in enumerate(SIZE_TRENDS, start=2):
            if rows >= fewest and np.ptp(counts.size) > 0:
                simpler = fits[-1][1]
                start = np.pad(simpler.values.reshape(2, -1), ((0, 0), (0, 1))).ravel()
                value, prior = _Objective(counts, terms, simpler.stray).maximise(start)
                fits.append((value + weight, prior))
        shares = softmax([value for value, _ in fits])
        kept = np.flatnonzero(shares > LEAST_SHARE).tolist()
        return cls(tuple(fits[k][1] for k in kept), shares[kept] / shares[kept].sum())

    def posterior(self, counts: Counts) -> Posterior:
        distinct, place = counts.distinct()

        def of_block(start: int) -> Posterior:
            block = distinct.take(slice(start, start + BLOCK_ROWS))
            parts = [prior.posterior(block) for prior in self.priors]
            return mix(parts, self.shares, self.shares @ [p.shift for p in parts], block.weight)

        whole = join(in_threads(of_block, range(0, len(distinct.trials), BLOCK_ROWS)))
        by_row = {
            k: v[..., place] for k, v in vars(whole).items() if k not in ("slope", "own_jacobian")
        }
        return replace(whole, **by_row)

    def log_likelihood(self, counts: Counts) -> float:
        counts = replace(counts, weight=np.ones(len(counts.trials))).distinct()[0]
        k, n = counts.successes, counts.trials
        logs = [prior.log_terms(counts, *prior.shapes(counts)[:2])[0] for prior in self.priors]
        return float(counts.weight @ (self.shares @ logs - np.log1p(n) - betaln(k + 1, n - k + 1)))


def _with_strays(counts: Counts, start: Floats, rows: int) -> tuple[float, BetaPrior]:
    """Allow a few rates from anywhere in (0, 1), so that a broken row does not widen the prior."""
    stray = 1 / (rows + 10)
    for _ in range(3):
        value, prior = _Objective(counts, 1, stray).maximise(start)
        chance = prior.log_terms(counts, *prior.shapes(counts)[:2])[1]
        start, found = prior.values, float(counts.weight @ chance)
        if found < 0.5:
            return -np.inf, prior
        stray = min(found / rows, 0.2)
    return value, prior
