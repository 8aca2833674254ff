"""Bayes's rule for counts: what a beta atom and a gamma atom have in common.

An atom at the place η with variance V is the conjugate law with mean link⁻¹(η), whose shapes are
proportional to 1/V. A likelihood gives derivatives in η and in the sharpness λ = −log V.
"""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Floats, column_dots
from shrinkwise.core.posterior import Posterior
from shrinkwise.core.rate_laws import RateMixture
from shrinkwise.core.threads import once
from shrinkwise.likelihoods.interface import LEAST_LOG_DENSITY, Atoms, Response, Uncertainty, Update
from shrinkwise.rows.block import Block

EDGE = 90.0  # An atom this far out on the link scale is a point mass at the bound.
VARIANCES = (1e-17, 1e9)
WIDEST_BY_FIT = 4.0  # On the link scale. Much more would pile the atom's mass at a bound.
UNSEEN_EVENTS = (
    0.15  # A rate that gives a typical row fewer events than this cannot be told from 0.
)

Pair = tuple[Floats, Floats]


@dataclass(frozen=True, kw_only=True)
class CountBlock(Block):
    """x is count/exposure. Context gives each row a `center` with a variance, on the link scale."""

    count: Floats
    exposure: Floats
    center: Floats | None = None
    center_variance: Floats | None = None

    @property
    def grain(self) -> Floats:
        return 1 / self.exposure


class ConjugateUpdate(Update):
    """`a` and `b` are the atoms' shapes, and `means` their posterior means."""

    a: Floats
    b: Floats
    means: Floats

    def __init__(self, block: CountBlock, atoms: Atoms, typical_exposure: float) -> None:
        self.block, self.atoms, self.typical_exposure = block, atoms, typical_exposure
        self.moves = 1.0 * (np.arange(len(atoms.mass)) < len(atoms.mass) - atoms.pinned)[:, None]
        center, variance = atoms.center, atoms.variance
        if block.center is not None and block.center_variance is not None:
            center, variance = center + block.center, variance + self.moves * block.center_variance
        reach = EDGE - 20 * self.moves
        self.place = np.clip(atoms.offset + self.moves * center, -reach, reach)
        self.variance = np.clip(variance, *VARIANCES)

    @abstractmethod
    def log_marginals(self) -> Floats:
        """Less `log_peaks`."""

    @abstractmethod
    def log_peaks(self) -> Floats:
        """The log probability of each row at its own raw value."""

    @abstractmethod
    def slopes(self) -> Pair:
        """The log marginals' derivatives in η and λ."""

    @abstractmethod
    def bends(self, by_place: Floats, by_sharpness: Floats) -> tuple[Floats, Floats, Floats]:
        """Their second derivatives: ηη, ηλ and λλ."""

    @abstractmethod
    def central_moments(self) -> tuple[Floats, Floats, Floats]:
        """The second, third and fourth of each atom's posterior."""

    @abstractmethod
    def moment_slopes(self, variances: Floats) -> tuple[Pair, Pair]:
        """The derivatives of the posterior means, and of the variances, in η and λ."""

    @abstractmethod
    def noise_and_correction(self, share: Floats, estimate: Floats, variance: Floats) -> Pair:
        """The posterior mean of Var(x | θ), and what the loss needs beyond Stein's formula."""

    @abstractmethod
    def link_slopes(self) -> Floats:
        """∂θ/∂link at the posterior means."""

    @abstractmethod
    def pooling(self) -> Floats:
        """The prior's share in each posterior mean."""

    @abstractmethod
    def widened(self, weights: Floats, link_variance: Floats, unseen: Floats) -> RateMixture: ...

    @once
    def _scaled(self) -> Pair:
        logs = self.log_marginals() + np.log(self.atoms.mass)[:, None]
        most = logs.max(axis=0)
        logs -= most
        return np.exp(np.maximum(logs, LEAST_LOG_DENSITY, out=logs), out=logs), most

    @property
    def density(self) -> Floats:  # type: ignore[override]
        return self._scaled[0]

    @property
    def log_scale(self) -> Floats:  # type: ignore[override]
        return self._scaled[1] + self.log_peaks()

    @once
    def _share(self) -> Floats:
        if len(self.atoms.mass) == 1:  # The marginals are the costly part.
            return np.ones((1, len(self.block)))
        return self.density / self.density.sum(axis=0)

    @once
    def _levers(self) -> Pair:
        """∂η/∂log spread, and the share of V that follows the spread."""
        return self.moves * self.atoms.offset, self.moves * self.atoms.variance / self.variance

    def _chained(self, slopes: Pair, places: int) -> list[Floats]:
        """From derivatives in η and λ to those in the centre and the log spread."""
        chained = [self.moves * slopes[0]]
        if places > 1:
            offset, own = self._levers
            chained.append(offset * slopes[0] - 2 * own * slopes[1])
        return chained

    def derivatives(self, share: Floats, spread: bool) -> tuple[list[Floats], list[Floats]]:
        slopes = self.slopes()
        by_places, mixed, by_sharpnesses = self.bends(*slopes)
        bends = [self.moves * by_places]
        if spread:
            offset, own = self._levers
            bends.append(offset * by_places - 2 * own * mixed)
            rest = own * by_sharpnesses - (1 - own) * slopes[1]
            bends.append(offset * (slopes[0] + bends[1] - 2 * own * mixed) + 4 * own * rest)
        return self._chained(slopes, 1 + spread), [column_dots(share, bend) for bend in bends]

    def respond(self, places: int) -> Response:
        block, share = self.block, self._share
        variances, thirds, fourths = self.central_moments()
        estimate = column_dots(share, self.means)
        gap = self.means - estimate
        square = gap * gap
        about = variances + square
        variance = column_dots(share, about)
        fourth = column_dots(share, fourths + 4 * thirds * gap + square * (about + 5 * variances))
        by_mass, variance_by_mass = share * gap, share * (about - variance)
        by_place, variance_by_place = [], []
        if places:
            of_means, of_variances = (
                self._chained(s, places) for s in self.moment_slopes(variances)
            )
            for of_mean, of_variance in zip(of_means, of_variances, strict=True):
                by_place.append(column_dots(share, of_mean))
                variance_by_place.append(column_dots(share, of_variance + 2 * gap * of_mean))
            for k, score in enumerate(
                self._chained(self.slopes(), places) if len(share) > 1 else ()
            ):
                by_place[k] += column_dots(by_mass, score)
                variance_by_place[k] += column_dots(variance_by_mass, score)
        noise, correction = self.noise_and_correction(share, estimate, variance)
        excess, none = np.maximum(fourth - variance**2, 0), np.empty((0, len(block)))
        posterior = Posterior(
            estimate - block.x, variance, excess, none, np.empty(0), noise, None, correction
        )
        weighted = [block.weight * slope for slope in variance_by_place]
        return Response(
            posterior, 1.0, by_mass, by_place, variance_by_mass @ block.weight, weighted
        )

    def law(self, blur: float, uncertainty: Uncertainty, point_mass: bool) -> RateMixture:
        """Widened on the link scale, so that an atom near a bound stays inside it.

        Each atom gets only the uncertainty of its own place: that of the weights would smear a
        narrow atom for the sake of a far one.
        """
        share, slopes, extra = self._share, np.maximum(self.link_slopes(), 1e-100), np.zeros(1)
        if (places := uncertainty.of_places()).any():
            center, spread = self._chained(self.moment_slopes(0 * slopes)[0], 2)
            cross = center * (center * places[0, 0] + 2 * spread * places[0, 1])
            extra = np.clip((cross + spread**2 * places[1, 1]) / slopes**2, 0, WIDEST_BY_FIT)
        if blur:
            exposure = self.typical_exposure + blur * self.block.exposure
            extra = extra + self.pooling() ** 2 * blur / (slopes * exposure + blur)
        # A prior with no blur is taken at its word, also about rates too small to see.
        at_bounds = np.array([self.block.count == 0, self.block.x == 1])
        unseen = at_bounds * (bool(blur) * UNSEEN_EVENTS / self.typical_exposure)
        return self.widened(share, extra, unseen)
