"""Successes in trials: k ~ Binomial(trials, θ). The link is logit θ, and atoms are beta."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from shrinkwise.core.arrays import Floats, column_dots
from shrinkwise.core.rate_laws import BetaMixture
from shrinkwise.core.threads import once
from shrinkwise.likelihoods.conjugate import EDGE, ConjugateUpdate, CountBlock, Pair
from shrinkwise.likelihoods.interface import Atoms, Likelihood, Split
from shrinkwise.likelihoods.stirling import deviance, peak, remainder
from shrinkwise.likelihoods.tallies import Tally, whole_numbers
from shrinkwise.rows.block import Block
from shrinkwise.rows.columns import Columns, refuse_rows
from shrinkwise.rows.inputs import Inputs


@dataclass(frozen=True)
class Binomial(Tally):
    """A failure counts as `units.origin`, and a success as `units.unit` more."""

    name = "binomial"
    given = "successes and trials"
    whole_row = "a count of successes and some trials"
    blank_row = "a blank count or no trials"
    assumption = "each row's trials are independent"
    link_name = "logit"
    has_unbiased_loss = False
    count_names, size_name = ("successes", "trials"), "the number of trials"
    top = 1.0
    link, rate = logit, expit
    jeffreys = (0.0, 4.0)

    @staticmethod
    def even(rate: Any) -> Any:
        return 2 * np.arcsin(np.sqrt(rate))

    @staticmethod
    def uneven(value: Any) -> Any:
        return np.sin(value / 2) ** 2

    def read(self, inputs: Inputs, **arguments: Any) -> tuple[Columns, None]:
        roles = {
            arguments.get("role", "") + name: arguments[name] for name in ("successes", "trials")
        }
        k, n = (whole_numbers(inputs, role, column) for role, column in roles.items())
        name, other = (inputs.names[role] for role in roles)
        refuse_rows(k > n, k, name, f"is above {other!r}", "Successes cannot exceed trials.")
        return self._checked(inputs, k, n, arguments.get("weights"))

    def adopting(self, saved: Likelihood) -> Likelihood:
        """The prior is of the rate, whatever a success and a failure count as."""
        scale = {"origin": self.units.origin, "unit": self.units.unit}
        return replace(saved, units=replace(saved.units, **scale))

    def anywhere(self, rate: float, highest: float) -> Pair:
        return np.zeros(1), np.full(1, 2.0)  # The uniform law.

    def update(self, block: Block, atoms: Atoms) -> "BetaUpdate":
        assert isinstance(block, CountBlock)
        return BetaUpdate(block, atoms, self.typical_exposure)

    def split(self, columns: Columns, share: float, rng: np.random.Generator) -> Split:
        k, n = columns.count, columns.size
        assert k is not None and n is not None
        held, failures = (rng.binomial(c.astype(np.int64), share).astype(float) for c in (k, n - k))
        kept = self.columns(k - held, n - held - failures, columns.weights)
        return Split(kept, *self.measurement(self.columns(held, held + failures)))

    def measurement(self, columns: Columns) -> Pair:
        k, n = self._counts(columns)
        variance = self.units.unit**2 * self.slope(k / n) / np.where(n > 1, n - 1, np.nan)
        return columns.x, variance

    def doubt(self, columns: Columns) -> Any:
        """It is measured with one trial less, so with a single trial it is not measured at all."""
        return np.maximum(self._counts(columns)[1], 1) ** -1.5


class BetaUpdate(ConjugateUpdate):
    """Beta(a, b) becomes Beta(a + successes, b + failures)."""

    def __init__(self, block: CountBlock, atoms: Atoms, typical_exposure: float) -> None:
        super().__init__(block, atoms, typical_exposure)
        odds = np.exp(self.place)
        self.a = (1 + odds) / self.variance
        self.b = self.a / odds
        self.prior_total, self.failures = self.a + self.b, block.exposure - block.count
        self.up, self.down = self.a + block.count, self.b + self.failures
        self.total = self.prior_total + block.exposure
        self.means, self.rests = self.up / self.total, self.down / self.total

    def _surprise(self) -> Floats:
        """Successes beyond those that the posterior mean expects."""
        return (self.b * self.block.count - self.a * self.failures) / self.total

    @once
    def _misfits(self) -> Pair:
        total = self.prior_total
        return deviance(self.a, total * self.means), deviance(self.b, total * self.rests)

    def _remainders(self, order: int) -> Floats:
        shapes = np.array([self.a, self.b, self.prior_total])
        return remainder(shapes, np.array([self.up, self.down, self.total]), order)

    def log_marginals(self) -> Floats:
        k, n, (up, down, both) = self.block.count, self.block.exposure, self._remainders(0)
        misfit = deviance(k, n * self.means) + deviance(self.failures, n * self.rests)
        up += down - both
        misfit += np.add(*self._misfits)
        return up - misfit

    def log_peaks(self) -> Floats:
        return np.array([1, 1, -1]) @ peak(
            np.array([self.block.count, self.failures, self.block.exposure])
        )

    def slopes(self) -> Pair:
        (up, down, both), misfits, mean = self._remainders(1), self._misfits, expit(self.place)
        up -= misfits[0] + mean * both
        down -= misfits[1] + (1 - mean) * both
        return self._surprise() + mean * up - (1 - mean) * down, up + down

    def bends(self, by_place: Floats, by_sharpness: Floats) -> tuple[Floats, Floats, Floats]:
        (up, down, both), surprise = self._remainders(2), self._surprise()
        own = by_sharpness + up + down - both + surprise**2 * (1 / self.up + 1 / self.down)
        # Second derivatives in log a and log b, which move with η at the rates `mean` and −`rest`.
        mean, rest = expit(self.place), expit(-self.place)
        up -= self.a * self.block.count / self.up
        down -= self.b * self.failures / self.down
        both -= self.prior_total * self.block.exposure / self.total
        lean = mean - rest
        by_places = mean**2 * up + rest**2 * down - lean**2 * both
        by_places += lean * by_place + 2 * mean * rest * by_sharpness
        return by_places, by_place + mean * up - rest * down - lean * both, own

    def central_moments(self) -> tuple[Floats, Floats, Floats]:
        product, total = self.link_slopes(), self.total
        variances = product / (total + 1)
        scaled = variances / (total + 2)
        fourths = 3 * scaled * (2 + product * (total - 6)) / (total + 3)
        return variances, 2 * (self.rests - self.means) * scaled, fourths

    def moment_slopes(self, variances: Floats) -> tuple[Pair, Pair]:
        up, down = self.a * expit(self.place), self.b * expit(-self.place)
        of_means = (
            (up * self.rests + down * self.means) / self.total,
            -self._surprise() / self.total,
        )
        by_place, by_sharpness = (
            ((self.rests - self.means) * of_mean - variances * of_total) / (self.total + 1)
            for of_mean, of_total in zip(of_means, (up - down, self.prior_total), strict=True)
        )
        return of_means, (by_place, by_sharpness)

    def noise_and_correction(self, share: Floats, estimate: Floats, variance: Floats) -> Pair:
        """No estimate of this loss is unbiased, but there is one for the loss with a trial less.

        Its gap from the posterior loss with a trial less stands in for the gap with all of them.
        One success less divides the posterior by θ, and one failure less by 1 − θ.
        """
        x, n, rest = self.block.x, self.block.exposure, column_dots(share, self.rests)
        fewer = share * (self.prior_total + np.maximum(n - 1, 0))
        lower = 1 / column_dots(fewer, 1 / (self.a + np.maximum(self.block.count - 1, 0)))
        upper_rest = 1 / column_dots(fewer, 1 / (self.b + np.maximum(self.failures - 1, 0)))
        upper, product = 1 - upper_rest, x * (1 - x)
        gap = x * ((lower - x) ** 2 - lower * (estimate - lower))
        gap += (1 - x) * ((upper - x) ** 2 - upper_rest * (rest - upper_rest))
        gap += product * (2 * (upper - lower) - 1 / np.maximum(n - 1, 1))
        # The prior's share of each estimate, and so the gap, falls a little with the last trial.
        gap *= np.maximum(1 - column_dots(share, 1 / self.total), 0) ** 2
        noise = np.maximum(estimate * rest - variance, 1e-9 * estimate * rest) / np.maximum(n, 1)
        return noise, np.where(n > 1, gap, 0) - ((estimate - x) ** 2 + variance - noise)

    def link_slopes(self) -> Floats:
        return self.means * self.rests

    def pooling(self) -> Floats:
        return self.prior_total / self.total

    def widened(self, weights: Floats, link_variance: Floats, unseen: Floats) -> BetaMixture:
        total = 1 / (1 / self.total + link_variance * self.link_slopes())
        a, b = total * self.means * (self.place > -EDGE), total * self.rests * (self.place < EDGE)
        return BetaMixture(weights, a, b, unseen)
