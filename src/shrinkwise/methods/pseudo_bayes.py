"""Rules from `shrinkwise.theory`, applied to the table as one vector z = (x − centre)/se."""

from dataclasses import dataclass, replace

import numpy as np

from shrinkwise import theory
from shrinkwise.core.arrays import Floats, Indices
from shrinkwise.core.errors import InputError
from shrinkwise.core.posterior import Jacobian, Posterior, normal_posterior
from shrinkwise.methods.base import Method, Prior, Rule, Sample, Unshrunk
from shrinkwise.methods.linear import Profile
from shrinkwise.rows.block import Block, Units


@dataclass(frozen=True)
class PseudoBayes(Method):
    """A marginal with p = n shrinks toward `center`, or 0; one with p = n − 1, toward the mean."""

    marginal: theory.Marginal
    name = "pseudo-bayes"

    def center(self, rows: int, given: float | None) -> float | None:
        if self.marginal.p == rows:
            return given or 0.0
        radial = isinstance(self.marginal, theory.RadialMarginal)
        if radial and given is None and self.marginal.p == rows - 1:
            return None
        raise InputError(
            f"The marginal has p = {self.marginal.p}, but {rows} rows can be shrunk. Use p = {rows}"
            f", or a radial marginal with p = {rows - 1} and no center to shrink toward the mean."
        )

    def fit(self, sample: Sample) -> Rule:
        if isinstance(self.marginal, theory.RadialMarginal):
            return RadialRule.of(self.marginal, sample)
        if not isinstance(self.marginal, theory.GeneralMarginal) or sample.points.position is None:
            raise InputError("A marginal that is not radial needs a small table in memory.")
        se = np.sqrt(sample.points.variance)
        z = sample.points.x / se
        values, directions = np.linalg.eigh(self.marginal.hessian(z))
        shift = se * (self.marginal.estimate(z) - z)
        return VectorRule(sample.points.position, shift, values, directions.T * se)


@dataclass(frozen=True)
class Harmonic(Method):
    """The Bayes rule of Stein's harmonic prior: smooth, admissible and minimax for equal errors."""

    name = "harmonic"

    def fit(self, sample: Sample) -> Rule:
        p = sample.rows - (not sample.centred)
        if p < 3:
            return Unshrunk("the harmonic prior needs 4 rows to shrink toward their own mean")
        return RadialRule.of(theory.HarmonicPrior(p), sample)


@dataclass(frozen=True)
class RadialRule(Rule):
    """centre + factor·(x − centre), with JΣ = factor·Σ + bend·eeᵀ + shrinkage·Var(centre)·11ᵀ."""

    center: float
    center_variance: float
    factor: float
    shrinkage: float
    bend: float
    median_se: float
    log_likelihood: float = float("nan")

    @classmethod
    def of(cls, marginal: theory.RadialMarginal, sample: Sample) -> "RadialRule":
        pooled = Profile(sample, np.zeros(1))
        shape = marginal.shape(pooled.quadratic)
        values = pooled.center, pooled.center_variance, shape.factor, shape.shrinkage, shape.bend
        return cls(*np.append(values, np.exp(sample.median_log_se)).tolist())

    def posterior(self, block: Block) -> Posterior:
        residual, own = block.x - self.center, np.exp(2 * block.log_se)
        # A missing row has a far larger variance than its log_se says; it gets the implied prior.
        missing = block.variance > 2 * own
        shrinkage = np.where(missing, 1, self.shrinkage)
        variance = self.factor * own / np.where(missing, self.shrinkage or 1, 1)
        directions = np.array([residual * ~missing, np.ones(len(block))])
        sizes = np.array([self.bend, self.shrinkage * self.center_variance])
        return _signed(-shrinkage * residual, variance, sizes, directions, block)

    def prior(self, units: Units) -> Prior | None:
        if self.shrinkage <= 0:
            return None
        mean = units.origin + units.unit * self.center
        sd = units.unit * self.median_se * float(np.sqrt(max(self.factor, 0) / self.shrinkage))
        kept = f"Every row keeps a factor {self.factor:.3g} of its distance from it."
        return Prior(mean, sd, f"One centre, {mean:.6g}. {kept}")

    def notes(self, sample: Sample) -> list[str]:
        notes = []
        if np.ptp(sample.points.log_se) > np.log(3):
            notes.append(
                "The standard errors differ widely, yet this method shrinks all rows by one "
                "factor, so noisy rows keep too much of their noise. The method auto does not."
            )
        if 0 < self.shrinkage < 1e-3:
            notes.append("The rows hardly shrink. With this method one outlier is enough for that.")
        if self.factor < 0:
            notes.append("The factor is negative, which no prior gives: sd is cut off at 0.")
        return notes


@dataclass(frozen=True)
class VectorRule(Rule):
    """Any rule, at one table: JΣ = Σ + Σ_k sizes[k]·directions[k] directions[k]ᵀ."""

    position: Indices
    shift: Floats
    sizes: Floats
    directions: Floats
    log_likelihood: float = float("nan")

    def posterior(self, block: Block) -> Posterior:
        assert block.position is not None
        rows = np.minimum(np.searchsorted(self.position, block.position), len(self.position) - 1)
        least = min(self.sizes.min(), 0)
        variance = (1 + least) * block.variance
        return _signed(
            self.shift[rows], variance, self.sizes - least, self.directions[:, rows], block
        )

    def prior(self, units: Units) -> None:
        return None


def _signed(
    shift: Floats, variance: Floats, sizes: Floats, rows: Floats, block: Block
) -> Posterior:
    """A pseudo-marginal's "covariance" can have negative parts; those go on its diagonal."""
    factor = np.sqrt(np.maximum(sizes, 0))[:, None] * rows
    diagonal = variance + np.minimum(sizes, 0) @ rows**2
    posterior = normal_posterior(shift, diagonal, factor, block.variance)
    return replace(posterior, own_jacobian=Jacobian(variance, sizes[:, None] * rows, rows))
