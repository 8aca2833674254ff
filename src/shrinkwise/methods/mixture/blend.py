"""A blend of fitted priors, each weighted by how well it explains the table.

The weights are smooth in x, so the blend is again a pseudo-Bayes rule and SURE holds through it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import softmax

from shrinkwise.arrays import Floats
from shrinkwise.distribution import NormalMixture
from shrinkwise.methods.base import NOT_STORED, Prior, Rule
from shrinkwise.methods.mixture.describe import describe
from shrinkwise.methods.mixture.model import CURVED, LINEAR, Term, Terms
from shrinkwise.methods.mixture.prior import MixturePrior
from shrinkwise.methods.mixture.solver import Solution
from shrinkwise.methods.mixture.tabulated import Tabulated
from shrinkwise.posterior import Posterior, mix
from shrinkwise.rows import lookup
from shrinkwise.rows.block import Block, Units
from shrinkwise.rows.sample import Sample

LEAST_SHARE = 5e-4
#: Each trend in size, with the log of its prior weight and the rows that it needs.
SIZE_TRENDS = ((LINEAR, -4.3, 20), (CURVED, -7.5, 30))


@dataclass(frozen=True)
class Candidate:
    """`tilt` is the gradient of `log_weight` in the fit's parameters, if it has one."""

    solution: Solution
    log_weight: float = 0.0
    tilt: Floats | None = None

    @property
    def evidence(self) -> float:
        return self.solution.objective + self.log_weight


def size_trends(sample: Sample) -> list[tuple[Terms, float]]:
    if sample.points.log_size is None:
        return []
    return [(trend, weight) for trend, weight, rows in SIZE_TRENDS if sample.rows >= rows]


@dataclass(frozen=True)
class Blend(Rule):
    """Priors with their shares. On a large table, `tables` stand in for them."""

    priors: tuple[MixturePrior, ...]
    shares: Floats
    tilts: tuple[Floats | None, ...]
    rows: int
    median_log_se: float
    log_likelihood: float
    trust: float = 0.0
    warnings: tuple[str, ...] = ()
    tables: tuple[Tabulated, ...] = field(default=(), metadata=NOT_STORED)

    @classmethod
    def of(cls, candidates: Sequence[Candidate], sample: Sample) -> "Blend":
        shares = softmax([candidate.evidence for candidate in candidates])
        used = shares > LEAST_SHARE
        kept = [candidates[k] for k in np.flatnonzero(used).tolist()]
        shares = shares[used] / shares[used].sum()
        priors = [MixturePrior.of(candidate.solution) for candidate in kept]
        tilts = tuple(candidate.tilt for candidate in kept)
        log_likelihood = float(shares @ [candidate.solution.log_likelihood for candidate in kept])
        return cls(tuple(priors), shares, tilts, sample.rows, sample.median_log_se, log_likelihood)

    def ready_for(self, sample: Sample) -> "Blend":
        df = sample.points.df
        if sample.rows < lookup.FEWEST_ROWS or (df is not None and np.ptp(df) > 0):
            return self
        return replace(self, tables=tuple(Tabulated.of(p, sample.points) for p in self.priors))

    def in_full(self) -> "Blend":
        return replace(self, tables=())

    @property
    def interpolates(self) -> bool:
        return bool(self.tables) and not any(
            p.has_point_mass or Term.SPREAD_SIZE in p.free for p in self.priors
        )

    @property
    def rows_at_once(self) -> int:
        widest = max(len(prior.family.means) for prior in self.priors)
        return 1 << 15 if self.tables else (1 << 16) // widest + 1

    def posterior(self, block: Block) -> Posterior:
        parts = [prior.posterior(block) for prior in self.tables or self.priors]
        if len(parts) == 1:
            return parts[0]
        shift = self.shares @ np.array([part.shift for part in parts])
        blended = mix(parts, self.shares, shift, block.weight)
        if self.tables:
            return blended
        left, right = [], []
        for part, prior, share, tilt in zip(
            parts, self.priors, self.shares, self.tilts, strict=True
        ):
            # σ²·∂(log weight)/∂x, beyond the likelihood's part, which `mix` already holds.
            pull = 0 if tilt is None else (prior.directions @ tilt) @ part.factor
            if prior.carried is not None:
                by_anchor, anchor_by_x = part.jacobian.left[-1], part.jacobian.right[-1]
                left.append(share * by_anchor)
                right.append(anchor_by_x)
                tilt_slope = 0 if tilt is None else tilt @ prior.carried.response
                pull += (prior.carried.slope + tilt_slope) * anchor_by_x
            if np.ndim(pull):
                left.append(share * (part.shift - shift))
                right.append(np.asarray(pull))
        return blended.with_jacobian_terms(left, right) if left else blended

    def distribution(self, block: Block) -> NormalMixture:
        return NormalMixture.mix([prior.distribution(block) for prior in self.priors], self.shares)

    def prior(self, units: Units) -> Prior:
        log_se, one = np.array([self.median_log_se]), np.ones(1)
        typical = Block(0 * one, np.exp(2 * log_se), one, log_se, 0 * one)
        law = NormalMixture.mix([prior.at(typical) for prior in self.priors], self.shares)
        return describe(law, self.priors[int(self.shares.argmax())], typical, units, self.rows)

    def notes(self, sample: Sample) -> list[str]:
        return list(self.warnings)
