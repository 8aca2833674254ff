"""The default method: a smooth blend of a conjugate prior, one with tails, and a free-form one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from shrinkwise.core.errors import FitError
from shrinkwise.methods.base import Method, Rule, Sample
from shrinkwise.methods.beta_gamma import flat_candidates
from shrinkwise.methods.mixture.blend import Blend, Candidate, best_of, size_trends
from shrinkwise.methods.mixture.bounded import RateFitter, fitter_for
from shrinkwise.methods.mixture.families import Fitter
from shrinkwise.methods.mixture.occam import edge_charge, edges_charge, occupancy_charge
from shrinkwise.methods.mixture.solver import Solution, gains_from
from shrinkwise.methods.mixture.terms import BY_SE, Term, coefficients
from shrinkwise.rows.block import Block

# Log prior weights, against the normal prior's 0. They minimise the error over the tuning shapes
# of benchmarks/shapes.py. The ladder's falls with n, since its pseudo-counts flatter it by log n.
LADDER_WEIGHT, LADDER_PER_LOG_ROW = -6.8, -2.05
LATTICE_WEIGHT, LATTICE_PER_CHARGE = -2.0, -0.33
BY_SE_WEIGHT = -1.8
# The same for counts, on the tuning shapes of benchmarks/count_shapes.py.
NEARLY_SYMMETRIC_SD = 0.2  # A narrower beta or gamma is already about normal on the link scale.
LINK_NORMAL_WEIGHT = -3.2
EDGE_WEIGHT, COUNT_LATTICE_WEIGHT, COUNT_LATTICE_PER_LOG_ROW = -1.2, -6.0, -2.5
COARSE, FINE_WEIGHT, FINE_TRIFLES = 0.3, -0.5, 8
# A dearer prior must gain this much log-likelihood a row, which is under 0.1% of the raw error.
TRIFLE_A_ROW = 1e-4
TREND_IN_DOUBT = 3
DEPENDENCE_NOTED = 14  # A χ² on two degrees of freedom passes this once in a thousand tables.
DEPENDENCE_HALF_TRUSTED = 10


@dataclass(frozen=True)
class Auto(Method):
    """Given `size`, each prior also comes with a centre and a spread that follow it."""

    name = "auto"
    likelihoods = ("normal", "binomial", "poisson")
    uses_size = allows_outliers = True

    def fit(self, sample: Sample) -> Rule:
        fitter, candidates, warnings = fitter_for(sample), [], []
        try:
            for candidate in (
                _for_counts(fitter) if isinstance(fitter, RateFitter) else _for_estimates(fitter)
            ):
                candidates.append(candidate)
        except FitError:
            if len(candidates) < 3:
                raise
            warnings.append("A trend in size or se did not converge, and is left out.")
        blend = Blend.of(candidates, sample)
        if isinstance(fitter, RateFitter):  # Counts bring their own size.
            return replace(blend, trust=1.0, warnings=tuple(warnings))
        dependence = _dependence_on_se(blend, sample.points)
        trust = float(expit((DEPENDENCE_HALF_TRUSTED - dependence) / 1.5))
        if dependence > DEPENDENCE_NOTED:
            warnings.append(_dependence_note(sample))
        return replace(blend, trust=trust, warnings=tuple(warnings))


def _for_estimates(fitter: Fitter) -> Iterator[Candidate]:
    """The three priors first, and then their versions with a trend."""
    sample = fitter.sample
    ladder_weight = LADDER_WEIGHT + LADDER_PER_LOG_ROW * np.log((sample.rows + 10) / 400)
    normal, ladder = (
        fitter.conjugate(),
        fitter.ladder(2, False, [coefficients(fitter.centers()[0])]),
    )
    symmetric = [Candidate(normal), Candidate(ladder, ladder_weight)]
    yield from symmetric
    yield _charged(fitter.lattice(1), 0, fitter)
    if np.ptp(sample.points.log_se) > 1e-9:
        by_se = fitter.ladder(2, False, [ladder.values], BY_SE)
        yield Candidate(by_se, ladder_weight + BY_SE_WEIGHT)
    for trend, weight in size_trends(sample):
        normal = fitter.conjugate(trend, normal.values)
        borrowed = np.where(np.arange(len(Term)) == Term.SPREAD, 0, normal.values)
        ladder = fitter.ladder(2, False, [ladder.values, borrowed], trend)
        symmetric += [Candidate(normal, weight), Candidate(ladder, weight + ladder_weight)]
        yield from symmetric[-2:]
        # A lattice with a trend is by far the dearest fit, so the cheap ones must show a trend.
        evidence = [candidate.evidence for candidate in symmetric]
        if max(evidence[-2:]) > max(evidence) - TREND_IN_DOUBT:
            yield _charged(fitter.lattice(1, trend, ladder.values), weight, fitter)


def _for_counts(fitter: RateFitter) -> Iterator[Candidate]:
    """Priors with few atoms, then lattices, then trends in size."""
    simple, rows = _simple_for_counts(fitter), fitter.sample.rows
    yield from simple
    best, trifle = best_of(simple), TRIFLE_A_ROW * rows
    weight = COUNT_LATTICE_WEIGHT + COUNT_LATTICE_PER_LOG_ROW * np.log(rows / 400) - trifle
    fineness, lattice = COARSE, _charged(fitter.lattice(COARSE), weight, fitter)
    yield lattice
    if lattice.evidence > best.evidence - TREND_IN_DOUBT:
        fine = _charged(fitter.lattice(1), weight + FINE_WEIGHT - FINE_TRIFLES * trifle, fitter)
        yield fine
        if fine.evidence > lattice.evidence:
            fineness, lattice, weight = 1, fine, weight + FINE_WEIGHT - FINE_TRIFLES * trifle
    if not (trends := size_trends(fitter.sample)):
        return
    # Trends are dear, a lattice's most of all, so score tests first show what they could gain.
    terms, simpler = [trend for trend, _ in trends], best.solution
    bar = max(best.evidence, lattice.evidence) - TREND_IN_DOUBT
    gains = gains_from(simpler, terms)
    lattice_gains = gains_from(lattice.solution, terms) if lattice.evidence > bar else None
    for k, (trend, extra) in enumerate(trends):
        extra -= trifle * (k + 1)
        if (
            max(best.evidence + gains[k], lattice.evidence + (lattice_gains or gains)[k]) + extra
            < bar
        ):
            continue
        simpler = fitter.freed(simpler, trend)
        found = [Candidate(simpler, best.log_weight + extra)]
        bar = max(bar, found[0].evidence - TREND_IN_DOUBT)
        gain = simpler.objective - best.solution.objective
        if lattice.evidence + extra + max(gain, (lattice_gains or gains)[k]) > bar:
            found.append(
                _charged(fitter.lattice(fineness, trend, simpler.values), weight + extra, fitter)
            )
            bar = max(bar, found[1].evidence - TREND_IN_DOUBT)
        yield from found


def _simple_for_counts(fitter: RateFitter) -> list[Candidate]:
    """A beta or gamma: alone, with strays, with a longer tail, and with mass at each bound."""
    simple, rows = flat_candidates(fitter), fitter.sample.rows
    if simple[0].solution.values[Term.SPREAD] > np.log(NEARLY_SYMMETRIC_SD):
        simple.append(Candidate(fitter.link_normal(simple[0].solution), LINK_NORMAL_WEIGHT))
    for edge in fitter.edges:
        best = best_of(simple)
        solution = fitter.with_edge(best.solution, edge)
        charge = edge_charge(rows * solution.weights[-1], rows)
        simple.append(Candidate(solution, best.log_weight + EDGE_WEIGHT - charge))
    return simple


def _charged(lattice: Solution, weight: float, fitter: Fitter) -> Candidate:
    charge, slope = occupancy_charge(fitter, lattice)
    weight += (
        LATTICE_WEIGHT + LATTICE_PER_CHARGE * charge - edges_charge(lattice, fitter.sample.rows)
    )
    by_parameter = np.append(LATTICE_PER_CHARGE * slope, np.zeros(len(lattice.problem.free)))
    return Candidate(lattice, weight, by_parameter)


def _dependence_on_se(blend: Blend, points: Block) -> float:
    """The score test for a centre that follows a line or a curve in log se."""
    score = blend.shares @ np.array([prior.center_score(points) for prior in blend.priors])
    design = np.vander(np.clip(points.log_se, -5, 5), 3, increasing=True)
    roots = np.sqrt(points.weight)
    # The statistic is the fit of 1 on the scores, less the part that a constant explains.
    whole, constant = (
        np.sum((columns @ np.linalg.lstsq(columns, roots, rcond=1e-7)[0]) ** 2)
        for columns in ((roots * score)[:, None] * design[:, :terms] for terms in (3, 1))
    )
    return float(whole - constant)


def _dependence_note(sample: Sample) -> str:
    if sample.points.log_size is None:
        remedy = "Give each row's sample size as size (--size), which can cut the error a lot."
    else:
        remedy = "The size that was given does not account for it."
    return (
        "The effects seem to depend on their standard errors, or the se was computed from the "
        f"estimate. {remedy} The overall error allows for this, but each row's interval does not."
    )
