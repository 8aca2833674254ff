"""The claims of Purnamrita Sarkar's lecture notes on shrinkage."""

from collections.abc import Iterator

import numpy as np

from shrinkwise import theory
from shrinkwise.theory.paper.claim import NORMS, Claim, P


def claims() -> Iterator[Claim]:
    rng = np.random.default_rng(0)
    groups = 200_000
    mle, corrected = theory.neyman_scott(rng.normal(rng.normal(0, 5, (groups, 1)), 1, (groups, 2)))
    holds: bool | np.bool_ = abs(mle - 0.5) < 0.01 and abs(corrected - 1) < 0.02
    figure = f"{groups:,} pairs with variance 1 give {mle:.3f}, and {corrected:.3f} corrected"
    yield Claim("Lecture 4.1", "Neyman–Scott: the MLE tends to (k − 1)σ²/k", holds, figure)

    rules = theory.PositivePart(P), theory.JamesStein(P), theory.Flat(P)
    risks = np.array([theory.risk(m, NORMS[:5]) for m in rules])
    figure = "at θ = 0: " + " < ".join(f"{value:.3f}" for value in risks[:, 0])
    holds = (np.diff(risks, axis=0) > 0).all()
    yield Claim("Lecture 4.2.2", "positive part < James–Stein < MLE in risk", holds, figure)
    yield from _misprints(rng)

    tau2, x = 3, rng.normal(size=P)
    pooling = theory.expectation(theory.Radial(lambda s: (P - 2) / ((1 + tau2) * s)), P, 0)
    same = np.allclose(theory.plug_in_bayes(x), rules[1].estimate(x))
    figure = f"(p − 2)/s has mean {pooling:.6f} = 1/(1 + τ²) at τ² = {tau2}"
    holds = same and np.isclose(pooling, 1 / (1 + tau2))
    yield Claim("Lecture 4.2.3", "James–Stein is plug-in empirical Bayes", holds, figure)
    variance, printed = theory.NormalPrior(1, tau2).posterior([1.0]), tau2 / (1 + tau2)
    figure = f"that is the variance, {variance:g}; the sd is {np.sqrt(variance):.3f}"
    holds = np.isclose(np.sqrt(variance), printed)
    yield Claim("Lecture 4.2.3", "the posterior sd is τ²/(1 + τ²)", holds, figure)


def _misprints(rng: np.random.Generator) -> Iterator[Claim]:
    # Without σ², the factor is that of the marginal s^−b with b = (p − 2)/(2σ²), in units of σ.
    sigma = 0.5
    worst = theory.risk(theory.InversePowerMarginal(P, 0, (P - 2) / (2 * sigma**2)), 0)
    figure = f"at σ = {sigma} and θ = 0 its risk is {worst:.0f}σ², against {P}σ²: it needs σ²"
    yield Claim("Lecture 4.2.2", "(1 − (p − 2)/s)x beats the MLE for any σ", worst < P, figure)
    theta = np.full(P, -3.0)
    estimates = theory.JamesStein(P).estimate(rng.normal(theta, 1, (2000, P)))
    zeroed, plain = (np.mean(np.sum((e - theta) ** 2, 1)) for e in (estimates.clip(0), estimates))
    figure = f"with every θ at −3, risk {zeroed:.1f} against {plain:.1f}: clip the factor instead"
    yield Claim("Lecture 4.2.2", "zeroing negative entries improves it", zeroed <= plain, figure)
