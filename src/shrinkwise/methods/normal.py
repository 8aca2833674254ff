"""Empirical Bayes with a normal prior, its variance by restricted maximum likelihood."""

from dataclasses import dataclass

from shrinkwise.methods.base import Method, Rule, Sample
from shrinkwise.methods.linear import LinearRule, Profile, solve_variance, variance_grid


@dataclass(frozen=True)
class Normal(Method):
    """θ ~ N(μ, τ²), with τ² by REML and μ the precision-weighted mean."""

    name = "normal"

    def from_context(self, variance: float, error: float) -> Rule:
        return LinearRule.about_zero(variance, error)

    def fit(self, sample: Sample) -> Rule:
        # With unequal errors the likelihood can have several peaks, so bracket the highest.
        grid = variance_grid(sample)
        best = int(Profile(sample, grid).restricted.argmax())
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        at = solve_variance(lambda at: at.restricted_slope, sample, low, high)
        # Implicit differentiation of slope(τ², x) = 0, with ∂slope/∂x = P²x.
        rate = 1 / at.restricted_bend[0] if at.tau2[0] > 0 else 0.0
        return LinearRule.at(at, squared_rate=float(rate))
