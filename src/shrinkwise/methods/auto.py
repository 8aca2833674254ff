"""The default method: a smooth blend of a conjugate prior, one with tails, and a free-form one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from shrinkwise.core import constants
from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import FitError
from shrinkwise.core.threads import in_threads
from shrinkwise.methods.base import Method, Rule, Sample
from shrinkwise.methods.for_counts import count_candidates
from shrinkwise.methods.mixture.blend import (
    SE_REACH,
    TABULATED_ROWS,
    TREND_IN_DOUBT,
    Blend,
    Candidate,
    size_trends,
)
from shrinkwise.methods.mixture.families import Fitter
from shrinkwise.methods.mixture.occam import charged, ladder_weight
from shrinkwise.methods.mixture.prior import MixturePrior
from shrinkwise.methods.mixture.solver import gains_from
from shrinkwise.methods.mixture.terms import BY_SE, Term, Terms, coefficients
from shrinkwise.rows.block import Block

SEEN_FROM = 2000  # Rows.
DEPENDENCE_NOTED = 14  # A χ² on two degrees of freedom passes this once in a thousand tables.


@dataclass(frozen=True)
class Auto(Method):
    """Given `size`, each prior also comes with a centre and a spread that follow it."""

    name = "auto"
    likelihoods = ("normal", "binomial", "poisson")
    uses_size = allows_outliers = finds_structure = True

    def fit(self, sample: Sample) -> Rule:
        counts, candidates, warnings = bool(sample.likelihood.link_name), [], []
        try:
            for candidate in count_candidates(sample) if counts else _for_estimates(Fitter(sample)):
                candidates.append(candidate)
        except FitError:
            if len(candidates) < (2 if counts else 3):
                raise
            warnings.append("One of the priors did not converge, and is left out.")
        candidates = [
            replace(c, log_weight=c.log_weight + sample.plain_lead * (len(c.solution.weights) == 1))
            for c in candidates
        ]
        blend = replace(Blend.of(candidates, sample), favours_null=True)
        if counts:  # Counts bring their own size.
            return replace(blend, trust=1.0, warnings=tuple(warnings))
        dependence, trend = _dependence_on_se(blend, candidates, sample.points)
        trust = float(
            expit((constants.DEPENDENCE_HALF_TRUSTED - dependence) / constants.DEPENDENCE_SOFTNESS)
        )
        if dependence > DEPENDENCE_NOTED:
            warnings.append(_dependence_note(sample))
        missed = () if trust > 0.99 else tuple(((1 - trust) ** 0.5 * trend).tolist())
        assert blend.described is not None
        variance = min((blend.described.sd / sample.units.unit) ** 2, 2)
        unseen = constants.UNSEEN_SPREAD_ROWS * (1 / (sample.rows + 10) - 1 / SEEN_FROM)
        return replace(
            blend,
            missed_trend=missed,
            missed_spread=variance * max(unseen, 0),
            trust=trust,
            warnings=tuple(warnings),
        )


def _for_estimates(fitter: Fitter) -> Iterator[Candidate]:
    """The three priors first, and then their versions with a trend."""
    sample = fitter.sample
    by_ladder = ladder_weight(sample.rows)
    normal, ladder = (
        fitter.conjugate(),
        fitter.ladder(2, False, [coefficients(fitter.centers()[0])]),
    )
    symmetric = [Candidate(normal), Candidate(ladder, by_ladder)]
    yield from symmetric
    yield (flat := charged(fitter.lattice(1), 0, fitter))
    if np.ptp(sample.points.log_se) > 1e-9:
        by_se = fitter.ladder(2, False, [ladder.values], BY_SE, ladder)
        yield Candidate(by_se, by_ladder + constants.BY_SE_WEIGHT)
    for trend, weight in size_trends(sample):
        normal = fitter.conjugate(trend, normal.values)
        borrowed = np.where(np.arange(len(Term)) == Term.SPREAD, 0, normal.values)
        ladder = fitter.ladder(2, False, [ladder.values, borrowed], trend)
        symmetric += [Candidate(normal, weight), Candidate(ladder, weight + by_ladder)]
        yield from symmetric[-2:]
        # A lattice with a trend is by far the dearest fit, so the cheap ones must show a trend.
        evidence = [candidate.evidence for candidate in symmetric]
        lead = max(evidence[-2:]) - max(evidence)
        if lead > -TREND_IN_DOUBT and (lead == 0 or _may_count(flat, trend, weight, sample)):
            yield charged(fitter.lattice(1, trend, ladder.values), weight, fitter)


def _may_count(lattice: Candidate, trend: Terms, weight: float, sample: Sample) -> bool:
    """A large table keeps only its best lattice. Near a tie a score test is accurate."""
    return sample.rows < TABULATED_ROWS or gains_from(lattice.solution, [trend])[0] > -weight


def _dependence_on_se(
    blend: Blend, candidates: list[Candidate], points: Block
) -> tuple[float, Floats]:
    """The score test for a centre that follows a line or a curve in log se, and that curve."""

    def scores(prior: MixturePrior) -> Floats:
        at_hand = (c.solution.kernel for c in candidates if c.solution.weights is prior.weights)
        if kernel := next(at_hand):
            return prior.center_score(points, kernel)
        return np.hstack(in_threads(prior.center_score, [*points.chunks(prior.rows_at_once)]))

    score = blend.shares @ np.array([scores(prior) for prior in blend.priors])
    roots = np.sqrt(points.weight)
    columns = (roots * score)[:, None] * np.vander(np.clip(points.log_se, -SE_REACH, SE_REACH), 3)
    # The statistic is the fit of 1 on the scores, less the part that a constant explains.
    trend, level = (np.linalg.lstsq(c, roots, rcond=1e-7)[0] for c in (columns, columns[:, 2:]))
    return float(np.sum((columns @ trend) ** 2) - np.sum((columns[:, 2:] @ level) ** 2)), trend


def _dependence_note(sample: Sample) -> str:
    remedies = {
        "absent": " If you have each row's sample size, give it as `size`.",
        "given": " The size that was given does not account for it.",
    }
    return (
        "The effects seem to depend on their standard errors, or the se was computed from the "
        "estimate. The overall error and each row's interval are widened for that."
        + remedies.get(sample.sizes, "")
    )
