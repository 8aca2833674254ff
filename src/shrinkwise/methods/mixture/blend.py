"""A blend of fitted priors, each weighted by how well it explains the table.

The weights are smooth in x, so the blend is again a pseudo-Bayes rule and SURE holds through it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from shrinkwise.core import constants
from shrinkwise.core.arrays import Floats
from shrinkwise.core.laws import Law
from shrinkwise.core.posterior import Posterior, mix
from shrinkwise.methods.base import Prior, Rule, Sample
from shrinkwise.methods.mixture.describe import describe
from shrinkwise.methods.mixture.prior import MixturePrior
from shrinkwise.methods.mixture.solver import Solution
from shrinkwise.methods.mixture.tabulated import Guide, Tabulated
from shrinkwise.methods.mixture.terms import CURVED, LINEAR, Terms
from shrinkwise.rows.block import Block, Units

LEAST_SHARE = 5e-4
TABULATED_ROWS, FEW_ATOMS = 50_000, 40
TREND_IN_DOUBT = 3  # A dear fit is tried if cheap ones put it within this of the best evidence.
SE_REACH = 5.0
FEWEST_APART = 2.5  # The effective number of rows whose size differs. Fewer make no trend.


@dataclass(frozen=True)
class Candidate:
    """`weight_slope` is the gradient of `log_weight` in the fit's parameters, if it has one."""

    solution: Solution
    log_weight: float = 0.0
    weight_slope: Floats | None = None

    @property
    def evidence(self) -> float:
        return self.solution.objective + self.log_weight


def best_of(candidates: Sequence[Candidate]) -> Candidate:
    return max(candidates, key=lambda candidate: candidate.evidence)


def _with_one_lattice(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Lattices are dear, and two that many rows cannot tell apart give nearly the same answer."""
    lattices = [c for c in candidates if len(c.solution.weights) > FEW_ATOMS]
    return [c for c in candidates if len(c.solution.weights) <= FEW_ATOMS or c is best_of(lattices)]


def size_trends(sample: Sample) -> list[tuple[Terms, float]]:
    """Each trend that the rows are enough for, with the log of its prior weight."""
    points = sample.points
    if points.log_size is None:
        return []
    squares = (points.log_size - np.average(points.log_size, weights=points.weight)) ** 2
    if (points.weight @ squares) ** 2 < FEWEST_APART * (points.weight @ squares**2):
        return []
    trends = (LINEAR, constants.LINEAR_WEIGHT, 20), (CURVED, constants.CURVED_WEIGHT, 30)
    return [(trend, weight) for trend, weight, rows in trends if sample.rows >= rows]


@dataclass(frozen=True)
class Blend(Rule):
    """Priors with their shares. For many rows, one `table` stands in for them."""

    priors: tuple[MixturePrior, ...]
    shares: Floats
    weight_slopes: tuple[Floats | None, ...]
    described: Prior | None = None
    log_likelihood: float = np.nan
    trust: float = 0.0
    warnings: tuple[str, ...] = ()
    favours_null: bool = False
    #: The coefficients, highest first, of a trend in log se that the rows show and no prior has.
    missed_trend: tuple[float, ...] = ()
    #: The variance that noisy rows' effects may have unnoticed, for each squared unit of log se.
    missed_spread: float = 0.0
    table: Tabulated | None = None

    @classmethod
    def of(cls, candidates: Sequence[Candidate], sample: Sample, described: bool = True) -> "Blend":
        """A blend that is not `described` only judges signs."""
        if described and sample.rows >= TABULATED_ROWS:
            candidates = _with_one_lattice(candidates)
        shares = softmax([candidate.evidence for candidate in candidates])
        used = shares > LEAST_SHARE
        kept = [candidates[k] for k in np.flatnonzero(used).tolist()]
        shares = shares[used] / shares[used].sum()
        priors = [MixturePrior.of(candidate.solution) for candidate in kept]
        weight_slopes = tuple(candidate.weight_slope for candidate in kept)
        log_likelihood = float(shares @ [candidate.solution.log_likelihood for candidate in kept])
        prior = describe(priors, shares, sample) if described else None
        return cls(tuple(priors), shares, weight_slopes, prior, log_likelihood)

    def ready_for(self, sample: Sample) -> "Blend":
        if self.described is None or sample.pilot is None or sample.rows < TABULATED_ROWS:
            return self.in_full()
        return replace(self, table=Tabulated.of(self.in_full(), self.guide(sample), sample))

    def guide(self, sample: Sample) -> Guide:
        assert self.described is not None
        leaders = np.argsort(-self.shares).tolist()
        return Guide.of(self.described, sample, [self.priors[k].values for k in leaders])

    @property
    def shrinks(self) -> bool:
        return any(prior.family.pinned < len(prior.mass) for prior in self.priors)

    def in_full(self) -> "Blend":
        return replace(self, table=None)

    @property
    def interpolates(self) -> bool:
        return not any(prior.has_point_mass for prior in self.priors)

    @property
    def rows_at_once(self) -> int:
        return 1 << 15 if self.table else min(prior.rows_at_once for prior in self.priors)

    def posterior(self, block: Block) -> Posterior:
        if self.table:
            return self.table.posterior(block)
        parts = [prior.posterior(block) for prior in self.priors]
        if len(parts) == 1:
            return parts[0]
        shift = self.shares @ np.array([part.shift for part in parts])
        blended = mix(parts, self.shares, shift, block.weight)
        left, right = [], []
        for part, prior, share, weight_slope in zip(
            parts, self.priors, self.shares, self.weight_slopes, strict=True
        ):
            # σ²·∂(log weight)/∂x, beyond the likelihood's part, which `mix` already holds.
            pull = 0 if weight_slope is None else (prior.directions @ weight_slope) @ part.factor
            if prior.anchoring is not None:
                by_anchor, anchor_by_x = part.jacobian.left[-1], part.jacobian.right[-1]
                left.append(share * by_anchor)
                right.append(anchor_by_x)
                along = 0 if weight_slope is None else weight_slope @ prior.anchoring.response
                pull += (prior.anchoring.slope + along) * anchor_by_x
            if np.ndim(pull):
                left.append(share * (part.shift - shift))
                right.append(np.asarray(pull))
        return blended.with_jacobian_terms(left, right) if left else blended

    def distribution(self, block: Block) -> Law:
        laws = [prior.distribution(block) for prior in self.priors]
        law = laws[0].mix(laws, self.shares)
        if not (self.missed_trend or self.missed_spread):
            return law
        pooling = np.maximum(1 - law.moments()[1] / block.variance, 0)
        missed = np.polyval(self.missed_trend, np.clip(block.log_se, -SE_REACH, SE_REACH)) ** 2
        missed += self.missed_spread * np.clip(block.log_se, 0, 1) ** 2
        return law.transformed(0.0, 1.0, pooling**2 * missed)

    def prior(self, units: Units) -> Prior | None:
        return self.described

    def log_likelihood_of(self, sample: Sample) -> float:
        return float(self.shares @ [prior.log_likelihood(sample.points) for prior in self.priors])

    def notes(self, sample: Sample) -> list[str]:
        return list(self.warnings)
