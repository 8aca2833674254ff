"""The named mixture priors. Each is fitted by the solver in `mixture`."""

from abc import abstractmethod
from dataclasses import dataclass

from shrinkwise.core.errors import InputError, finite_number
from shrinkwise.methods.base import Method, Rule, Sample
from shrinkwise.methods.mixture.blend import Blend, Candidate, size_trends
from shrinkwise.methods.mixture.bounded import fitter_for
from shrinkwise.methods.mixture.families import Fitter
from shrinkwise.methods.mixture.solver import Solution
from shrinkwise.methods.mixture.terms import Terms, coefficients


@dataclass(frozen=True)
class MixtureMethod(Method):
    """Maximum likelihood, with about `penalty` pseudo-rows spread over the prior.

    The pseudo-rows keep the fit off the boundary, where sd would be too small. With `penalty=0`
    this is plain maximum likelihood.
    """

    penalty: float = 1.0
    uses_size = allows_outliers = True

    def __post_init__(self) -> None:
        if finite_number(self.penalty, "penalty") < 0:
            raise InputError(f"penalty must be 0 or more, not {self.penalty}.")

    @abstractmethod
    def solve(self, fitter: Fitter, trend: Terms, simpler: Solution | None) -> Solution: ...

    def fit(self, sample: Sample) -> Rule:
        fitter = fitter_for(sample, self.penalty)
        candidates = [Candidate(self.solve(fitter, (), None))]
        for trend, weight in size_trends(sample):
            candidates.append(Candidate(self.solve(fitter, trend, candidates[-1].solution), weight))
        return Blend.of(candidates, sample)


class PointNormal(MixtureMethod):
    """θ is at the centre with probability π₀, and otherwise normal about it."""

    name = "point-normal"

    def solve(self, fitter: Fitter, trend: Terms, simpler: Solution | None) -> Solution:
        return fitter.spike_and_slab(False, trend, simpler.values if simpler else None)


class PointLaplace(MixtureMethod):
    """θ is at the centre with probability π₀, and otherwise Laplace about it."""

    name = "point-laplace"

    def solve(self, fitter: Fitter, trend: Terms, simpler: Solution | None) -> Solution:
        return fitter.spike_and_slab(True, trend, simpler.values if simpler else None)


class ScaleMixtureMethod(MixtureMethod):
    """Adaptive shrinkage: a point mass and normals of many widths, all about one centre."""

    name = "scale-mixture"

    def solve(self, fitter: Fitter, trend: Terms, simpler: Solution | None) -> Solution:
        starts = [simpler.values] if simpler else [coefficients(c) for c in fitter.centers(True)]
        return fitter.ladder(2 ** (0.5 if self.penalty else 0.2), True, starts, trend)


class NPMLE(MixtureMethod):
    """A prior of any shape, on a lattice finer than the data can resolve."""

    name = "npmle"
    likelihoods = ("normal", "binomial", "poisson")

    def solve(self, fitter: Fitter, trend: Terms, simpler: Solution | None) -> Solution:
        start = fitter.rough_trend(trend) if trend else None
        return fitter.lattice(1 if self.penalty else 5, trend, start)
