"""Events in an exposure: k ~ Poisson(exposure × θ). The link is log θ, and atoms are gamma."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkwise.core.arrays import Floats, column_dots
from shrinkwise.core.rate_laws import GammaMixture
from shrinkwise.likelihoods.conjugate import EDGE, ConjugateUpdate, CountBlock, Pair
from shrinkwise.likelihoods.interface import Atoms, Split
from shrinkwise.likelihoods.stirling import deviance, peak, remainder
from shrinkwise.likelihoods.tallies import Tally, whole_numbers
from shrinkwise.rows.block import Block
from shrinkwise.rows.columns import Columns, refuse_rows
from shrinkwise.rows.inputs import Inputs

EXPOSURES = (1e-100, 1e100)
STRAY_RATIO = 30.0  # Between the means of the exponential atoms that catch far rows.


@dataclass(frozen=True)
class Poisson(Tally):
    """In standard units the typical exposure is 1."""

    name = "poisson"
    given = "observed counts and their exposure"
    whole_row = "a count and some exposure"
    blank_row = "a blank count or no exposure"
    assumption = "events happen independently, and that the exposures are right"
    link_name = "log"
    count_names, size_name = ("observed", "exposure"), "exposure"
    top = np.inf
    link, rate = np.log, np.exp
    jeffreys = (60.0, 2.0)

    @staticmethod
    def even(rate: Any) -> Any:
        return 2 * np.sqrt(rate)

    @staticmethod
    def uneven(value: Any) -> Any:
        return value * value / 4

    @property
    def exposure_unit(self) -> float:
        return float(np.exp(self.units.size_origin))

    @property
    def per(self) -> float:
        return self.units.unit * self.exposure_unit

    @property
    def link_origin(self) -> float:
        return float(np.log(self.units.unit))

    def read(self, inputs: Inputs, **arguments: Any) -> tuple[Columns, None]:
        role = arguments.get("role", "")
        k = whole_numbers(inputs, f"{role}observed", arguments["observed"])
        exposure = inputs.numbers(f"{role}exposure", arguments["exposure"])
        name, (least, most) = inputs.names[f"{role}exposure"], EXPOSURES
        bad = (exposure != 0) & ((exposure < least) | (exposure > most))
        remedy = f"Exposures lie between {least:g} and {most:g}."
        refuse_rows(bad, exposure, name, "is no exposure", remedy)
        impossible = "is 0 although events were observed"
        refuse_rows((exposure == 0) & (k > 0), exposure, name, impossible, "Correct or blank it.")
        return self._checked(inputs, k, exposure, arguments.get("weights"))

    def anywhere(self, rate: float, highest: float) -> Pair:
        steps = np.arange(-1, max(np.log(highest / rate + 1) / np.log(STRAY_RATIO), 1) + 0.5)
        return np.log(rate * STRAY_RATIO**steps), np.ones(len(steps))

    def update(self, block: Block, atoms: Atoms) -> "GammaUpdate":
        assert isinstance(block, CountBlock)
        return GammaUpdate(block, atoms, self.typical_exposure)

    def split(self, columns: Columns, share: float, rng: np.random.Generator) -> Split:
        assert columns.count is not None and columns.size is not None
        held = rng.binomial(columns.count.astype(np.int64), share).astype(float)
        kept = self.columns(columns.count - held, (1 - share) * columns.size, columns.weights)
        return Split(kept, *self.measurement(self.columns(held, share * columns.size)))

    def measurement(self, columns: Columns) -> Pair:
        return columns.x, columns.x * columns.se**2 * self.per


class GammaUpdate(ConjugateUpdate):
    """Gamma(a, b) becomes Gamma(a + k, b + exposure)."""

    def __init__(self, block: CountBlock, atoms: Atoms, typical_exposure: float) -> None:
        super().__init__(block, atoms, typical_exposure)
        self.a = 1 / self.variance
        self.b = self.a * np.exp(-self.place)
        self.shape, self.total = self.a + block.count, self.b + block.exposure
        self.means = self.shape / self.total

    def _surprise(self) -> Floats:
        """Events beyond those that the posterior mean expects."""
        return (self.b * self.block.count - self.a * self.block.exposure) / self.total

    def log_marginals(self) -> Floats:
        k = self.block.count
        misfit = deviance(self.a, self.b * self.means) + deviance(
            k, self.block.exposure * self.means
        )
        return remainder(self.a, self.shape) - misfit

    def log_peaks(self) -> Floats:
        return peak(self.block.count)

    def slopes(self) -> Pair:
        misfit = deviance(self.a, self.b * self.means)
        return self._surprise(), remainder(self.a, self.shape, 1) - misfit

    def bends(self, by_place: Floats, by_sharpness: Floats) -> tuple[Floats, Floats, Floats]:
        kept = self.block.exposure / self.total
        own = by_sharpness + by_place**2 / self.shape + remainder(self.a, self.shape, 2)
        return -self.means * self.b * kept, by_place * kept, own

    def central_moments(self) -> tuple[Floats, Floats, Floats]:
        scale = 1 / self.total
        variances = self.means * scale
        thirds = 2 * variances * scale
        return variances, thirds, 3 * (variances * variances + thirds * scale)

    def moment_slopes(self, variances: Floats) -> tuple[Pair, Pair]:
        pooling = self.pooling()
        of_means = self.means * pooling, -self._surprise() / self.total
        return of_means, (2 * variances * pooling, variances * (self.a / self.shape - 2 * pooling))

    def noise_and_correction(self, share: Floats, estimate: Floats, variance: Floats) -> Pair:
        """Hudson's identity: (φ − x)² + 2x(φ(k) − φ(k − 1)) − x/exposure is unbiased for the loss.

        One event less divides the posterior by θ, so φ(k − 1) = 1/E[1/θ].
        """
        block, noise = self.block, estimate / self.block.exposure
        earlier = 1 / column_dots(share, self.total / (self.a + np.maximum(block.count - 1, 0)))
        hudson = block.x * (2 * (estimate - earlier) - 1 / block.exposure)
        return noise, hudson - (2 * variance - noise)

    def link_slopes(self) -> Floats:
        return self.means

    def pooling(self) -> Floats:
        return self.b / self.total

    def widened(self, weights: Floats, link_variance: Floats, unseen: Floats) -> GammaMixture:
        shape = 1 / (1 / self.shape + link_variance)
        inside = self.place > -EDGE
        return GammaMixture(weights, shape * inside, shape / self.means, unseen * [[1], [0]])
