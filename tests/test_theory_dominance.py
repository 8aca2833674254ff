import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import run
from test_theory_risks import NORMS, REFERENCE

from shrinkwise import theory
from shrinkwise.theory import InversePowerMarginal, InversePowerPrior, paper

s = sympy.Symbol("s")


@pytest.mark.parametrize(
    ("m", "winner", "proved", "reason"),
    [
        (InversePowerMarginal(10, 1, 2), "first", True, "Lemma 3.1"),
        (InversePowerMarginal(10, 0, 3), "second", True, "Lemma 3.2"),
        (InversePowerMarginal(10, 0, theory.b0(10)), "tie", True, "Lemma 3.2"),
        (theory.JamesStein(10), "tie", True, "Lemma 3.2"),
        (InversePowerPrior(10, 1, 2), "first", True, "Corollary 2.3"),
        (InversePowerPrior(10, 0, 2), "first", True, "Corollary 2.3"),
        (InversePowerPrior(10, 0, 4.25), "neither", False, "not integrable"),
        (InversePowerMarginal(10, 0.1, 5), "first", False, ""),
        (InversePowerMarginal(10, 0.3, 5), "neither", False, ""),
        (theory.NormalPrior(10), "neither", True, "admissible"),
        (theory.PositivePart(10), "second", False, ""),
        (theory.RadialExpression(12, 1 / (s + 3)), "first", True, "root counting"),
        (theory.JamesStein(4), "neither", False, "infinite"),
    ],
    ids=repr,
)
def test_unbiased_against_posterior(m, winner, proved, reason):
    verdict = theory.dominance(m, m.unbiased, m.posterior)
    assert (verdict.winner, verdict.proved) == (winner, proved)
    assert reason in verdict.reason
    swapped = {"first": "second", "second": "first"}.get(winner, winner)
    assert theory.dominance(m, m.posterior, m.unbiased).winner == swapped


def test_crossings_are_where_the_curves_meet():
    m = InversePowerPrior(10, 0, 4.25)
    crossings = theory.dominance(m, m.unbiased, m.posterior).crossings
    assert len(crossings) == 2
    assert_allclose(*(theory.loss_risk(m, d, crossings) for d in (m.unbiased, m.posterior)))


@given(
    family=st.sampled_from([InversePowerMarginal, InversePowerPrior]),
    p=st.integers(5, 30),
    a=st.sampled_from([0, 0.2, 3]),
    share=st.floats(0.05, 0.98),
)
def test_no_proof_contradicts_the_curves(family, p, a, share):
    m = family(p, a, round(share * p / 2, 3))
    for verdict in (
        theory.dominance(m, m.unbiased, m.posterior),
        theory.dominance(m, theory.Flat(p)),
    ):
        signs = {"first": [1], "second": [-1], "tie": [1, -1], "neither": []}[verdict.winner]
        assert all((sign * verdict.difference < 1e-8).all() for sign in signs)


@pytest.mark.parametrize(
    ("first", "second", "winner", "proved"),
    [
        (theory.PositivePart(6), theory.JamesStein(6), "first", True),
        (theory.PositivePart(3), theory.Flat(3), "first", True),
        (theory.Flat(6), theory.HarmonicPrior(6), "second", True),
        (theory.StrawdermanPrior(5), theory.Flat(5), "first", True),
        (InversePowerMarginal(6, 0, 4), theory.Flat(6), "tie", True),
        (theory.NormalPrior(6), theory.Flat(6), "neither", True),
        (theory.HarmonicPrior(6), theory.JamesStein(6), "first", False),
    ],
    ids=repr,
)
def test_estimators_of_theta(first, second, winner, proved):
    verdict = theory.dominance(first, second)
    assert (verdict.winner, verdict.proved) == (winner, proved)


@pytest.mark.parametrize("case", REFERENCE["johnstone"], ids=lambda case: case["family"])
def test_improve_recovers_johnstone(case):
    m = theory.Flat(10) if case["family"] == "flat" else theory.JamesStein(10)
    for delta in (m.posterior, m.unbiased):
        assert_allclose(theory.loss_risk(m, theory.improve(m, delta), NORMS), case["loss_risk"])


@pytest.mark.parametrize(
    ("m", "delta", "direction", "proved"),
    [
        (InversePowerMarginal(10, 1, 2), "posterior", -1, True),
        (InversePowerMarginal(10, 0, 5), "posterior", 1, True),
        (InversePowerPrior(10, 0, 2), "posterior", -1, True),
        (theory.StrawdermanPrior(12, 4), "posterior", -1, False),
        (theory.RadialExpression(10, 1 / (s + 1) + 1 / (s + 9)), "posterior", -1, False),
        (InversePowerMarginal(12, 1, 1), "unbiased", -1, True),
        (theory.JamesStein(10), 13, -1, True),
    ],
    ids=repr,
)
def test_improvements_dominate(m, delta, direction, proved):
    delta = getattr(m, delta) if isinstance(delta, str) else delta
    better = theory.improve(m, delta)
    assert (better.direction, theory.dominance(m, better, delta).proved) == (direction, proved)
    assert (theory.loss_risk(m, better, NORMS) < theory.loss_risk(m, delta, NORMS)).all()


@pytest.mark.parametrize(
    ("m", "reason"),
    [
        (theory.Flat(3), "p > 4"),
        (theory.NormalPrior(10), "admissible"),
        (theory.HarmonicPrior(10), "singular"),
        (InversePowerMarginal(10, 0, 3), "K₀ = 0"),
    ],
    ids=repr,
)
def test_improve_says_which_condition_fails(m, reason):
    with pytest.raises(theory.NoImprovementError, match=reason):
        theory.improve(m, m.posterior)


def test_unknown_variance_against_simulation():
    rule, rng, sigma = theory.UnknownVariance(p=12, k=6), np.random.default_rng(2), 1.5
    theta = 2 * sigma * np.eye(12)[0]
    x, residual = rng.normal(theta, sigma, (400_000, 12)), sigma**2 * rng.chisquare(6, 400_000)
    loss = np.sum((rule.estimate(x, residual) - theta) ** 2, axis=1) / sigma**2
    unbiased, improved = (f(x, residual) / sigma**2 for f in (rule.unbiased, rule.improved))
    change = rule.loss_risk_change(*rule.improvement(), 2)
    assert change < 0
    for drawn, exact in (
        (loss, rule.risk(2)),
        (unbiased, rule.risk(2)),
        ((improved - loss) ** 2 - (unbiased - loss) ** 2, change),
    ):
        assert drawn.mean() == pytest.approx(exact, abs=4 * drawn.std() / np.sqrt(len(drawn)))


def test_lemma_5_1_on_uniform_noise():
    noise = np.linspace(-1, 1, 200_001)
    risks = [np.mean(((2 + noise) ** 2 + shift - 4) ** 2) for shift in (-1 / 3, 1 / 3)]
    assert theory.square_risks(2, 1 / 3, 1 / 5) == pytest.approx(risks, rel=1e-4)


def test_the_claims_that_fail():
    failed = [claim.label for claim in paper.check() if not claim.holds]
    assert failed == [
        "Corollary 2.3 (2.6)", "Example 4, abstract", "Example 4", "Theorem 4.1", "Example 5a",
        "Lemma 5.1", "Lecture 4.2.2", "Lecture 4.2.2", "Lecture 4.2.3",
    ]  # fmt: skip


def test_risk_command(capsys, tmp_path):
    plot = tmp_path / "risk.svg"
    _, out, _ = run(capsys, "risk", "inverse-power-prior", "--a", 0, "--b", 4.25, "--plot", plot)
    assert "3.29512" in out
    assert "cross" in out
    assert "<svg" in plot.read_text()
    assert "takes these options: --p" in run(capsys, "risk", "flat", "--b", 1)[2]
    assert "no family" in run(capsys, "risk", "__import__('os')")[2]
