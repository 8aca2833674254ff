"""The prior that signs are judged by: a point mass at the reference, and symmetric about it.

It follows no fitted centre, size or context, so a row is a discovery only on its own evidence.
"""

from dataclasses import dataclass, replace

import numpy as np

from shrinkwise.methods.base import Method, Rule, Sample
from shrinkwise.methods.mixture.blend import Blend, Candidate
from shrinkwise.methods.mixture.bounded import fitter_for
from shrinkwise.methods.mixture.components import Family

NULL_ROWS = 9.0  # Pseudo-rows at the reference, as in ashr; fewer on a table that they would swamp.
# A prior that may dip next to the point mass: its log weight, and its places in precise se.
PAIRS_WEIGHT, PAIRS_PER_ROW = -5.0, -3e-4
PAIR_PLACES = 2 * 1.4 ** np.arange(6)
LEFT_OUT = 3  # A prior whose log odds are this far behind the other's.


@dataclass(frozen=True)
class NullFavoured(Method):
    """The first atom of each prior is the point mass. `reference` is in the user's units."""

    reference: float
    name = "null-favoured"
    likelihoods = ("normal", "binomial", "poisson")

    def fit(self, sample: Sample) -> Rule:
        fitter = fitter_for(sample)
        start, sds, resolved = fitter.widths_about(self.reference)
        pseudo = np.append(min(NULL_ROWS, 1 + sample.rows / 5), np.full(len(sds), 0.01))
        ladder = Family.untied(np.zeros(len(pseudo)), np.append(0, sds), pseudo, 0.0)
        ladder = fitter.with_far_atoms(ladder)
        # Effects that keep clear of the reference would make one hump take nulls for small effects.
        paired = _with_pairs(ladder, resolved * PAIR_PLACES[PAIR_PLACES * resolved < sds[-1]])
        hump = fitter.solve(ladder, (), [start])
        # The pseudo-rows would reward whichever prior can claim more nulls, so they have no say.
        with_pairs = fitter.solve(_even(paired), (), [start])
        odds = with_pairs.log_likelihood + PAIRS_WEIGHT + PAIRS_PER_ROW * sample.rows
        if odds - hump.log_likelihood > -LEFT_OUT:  # Without its pseudo-rows it can only gain.
            odds -= fitter.solve(_even(ladder), (), [start]).log_likelihood
        else:
            odds = -np.inf
        solutions = [(hump, 0.0)] * (odds < LEFT_OUT)
        if odds > -LEFT_OUT:
            solutions.append((fitter.solve(paired, (), [start]), odds))
        candidates = [Candidate(each, weight - each.objective) for each, weight in solutions]
        return Blend.of(candidates, sample, described=False)


def _even(family: Family) -> Family:
    return replace(family, pseudo=np.full(len(family.pseudo), 0.01))


def _with_pairs(ladder: Family, places: np.ndarray) -> Family:
    """With a pair of narrow atoms at ± each place, after the point mass."""
    size = 2 * len(places)
    return replace(
        ladder,
        means=np.insert(ladder.means, 1, np.outer(places, [-1, 1]).ravel()),
        variances=np.insert(ladder.variances, 1, np.repeat(places / 5, 2) ** 2),
        shares=np.insert(ladder.shares, 1, np.full(size, 0.5)),
        starts=np.concatenate([[0], np.arange(1, size, 2), ladder.starts[1:] + size]),
        pseudo=np.insert(ladder.pseudo, 1, np.full(len(places), 0.01)),
    )
