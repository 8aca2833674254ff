"""The conjugate priors for counts: one beta for rates, and one gamma for Poisson counts."""

from dataclasses import dataclass, replace

import numpy as np

from shrinkwise.core import constants
from shrinkwise.likelihoods.tallies import Tally
from shrinkwise.methods.base import Method, Prior, Rule, Sample
from shrinkwise.methods.mixture.blend import Blend, Candidate, best_of, size_trends
from shrinkwise.methods.mixture.bounded import RateFitter
from shrinkwise.methods.mixture.components import Family
from shrinkwise.methods.mixture.prior import MixturePrior
from shrinkwise.methods.mixture.terms import Term, coefficients

OUTLIER_INFLATION = 3  # Outliers are blamed when they raise the prior's sd this many times.


def flat_candidates(fitter: RateFitter) -> list[Candidate]:
    """The conjugate prior alone, and with strays."""
    plain = fitter.conjugate()
    return [Candidate(plain), Candidate(fitter.with_strays(plain), constants.STRAY_WEIGHT)]


@dataclass(frozen=True)
class BetaBinomial(Method):
    """One beta, whose mean and spread may follow the trials, and which broken rows do not widen."""

    name = "beta-binomial"
    likelihoods = ("binomial",)
    uses_size = True

    def fit(self, sample: Sample) -> Rule:
        fitter = RateFitter(sample, blurred=False)
        best = best_of(candidates := flat_candidates(fitter))
        solution = best.solution
        for trend, weight in size_trends(sample):
            solution = fitter.freed(solution, trend)
            candidates.append(Candidate(solution, best.log_weight + weight))
        return replace(Blend.of(candidates, sample), trust=1.0)


@dataclass(frozen=True)
class PoissonGamma(Method):
    """One gamma for all rows, as in Clayton and Kaldor (1987)."""

    name = "poisson-gamma"
    likelihoods = ("poisson",)

    def fit(self, sample: Sample) -> Rule:
        plain, with_strays = flat_candidates(RateFitter(sample, blurred=False))
        gain = np.exp(plain.solution.values - with_strays.solution.values)[Term.SPREAD]
        warnings = []
        if with_strays.evidence > plain.evidence and gain > OUTLIER_INFLATION:
            warnings.append(
                "A few outliers inflate the fitted spread, so the other rows hardly shrink. "
                "Check those rows, or use the method auto."
            )
        return replace(Blend.of([plain], sample), trust=1.0, warnings=tuple(warnings))


def half_an_event(likelihood: Tally, reason: str) -> Blend:
    """Jeffreys's prior, for rows too few to fit one: raw counts would claim that 0 is exact."""
    place, variance = likelihood.jeffreys
    one, prior = np.ones(1), None
    family = Family(place * one, variance * one, one, np.arange(1), one, pinned=1)
    atom = MixturePrior(likelihood, family, coefficients(), one, (), np.zeros((1, 1)))
    if likelihood.top == 1:
        mean, sd = likelihood.units.restore(one / 2)[0], likelihood.units.unit * 8**-0.5
        prior = Prior(float(mean), sd, "Half a success and half a failure.")
    note = f"Each row only gets half an event added: {reason}."
    return Blend((atom,), one, (None,), prior, trust=1.0, warnings=(note,))
