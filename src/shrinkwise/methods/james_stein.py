"""The positive-part James–Stein rule."""

from dataclasses import dataclass

from shrinkwise.methods.base import Method, Rule, Sample, Unshrunk
from shrinkwise.methods.linear import LinearRule, solve_variance, variance_grid


@dataclass(frozen=True)
class JamesSteinMethod(Method):
    """Keep the share τ²/(τ² + se²) of each row's distance from the centre.

    τ² ≥ 0 solves Σ (x − centre)²/(τ² + se²) = n − 2, or n − 3 when the centre is the fitted mean.
    With equal errors that share is the textbook factor (1 − (n − 2) se²/‖x − centre‖²)₊.
    """

    name = "james-stein"

    def fit(self, sample: Sample) -> Rule:
        target = sample.rows - (2 if sample.centred else 3)
        if target == 0:
            return Unshrunk("James–Stein needs 4 rows to shrink toward their own mean")
        at = solve_variance(
            lambda at: at.quadratic - target, sample, 0.0, variance_grid(sample)[-1]
        )
        # Implicit differentiation of xᵀPx = target.
        rate = 2 / at.squared_score[0] if at.tau2[0] > 0 else 0.0
        return LinearRule.at(at, plain_rate=float(rate))
