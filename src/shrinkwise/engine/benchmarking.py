"""Move the estimates so that they add up to known totals, and reckon what that costs.

Each row moves by δ = d·(total − Σ a·estimate), where d is its weight a times a variance that does
not follow its own value. The loss then changes by Σ w·δ·(δ + 2(estimate − θ)). Stein's identity
estimates that whether the totals are right or wrong.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import chdtr, chdtrc

from shrinkwise.core.arrays import Floats, Indices, sums_by
from shrinkwise.core.common_error import probes
from shrinkwise.core.errors import InputError
from shrinkwise.core.text import some_of
from shrinkwise.core.threads import MAX_THREADS, in_threads
from shrinkwise.engine.joint import Joint, chunks
from shrinkwise.engine.request import Outcome
from shrinkwise.loss.slices import SlicedSums
from shrinkwise.loss.sums import Moves
from shrinkwise.rows.known_totals import KnownTotals
from shrinkwise.rows.source import BLOCK_ROWS

MOST_CLIPS = 50
TOO_NEAR, TOO_FAR = 0.05, 1e-3  # The p-values at which totals are taken as the raw ones, or wrong.
FAR_MARGIN = 1.5


@dataclass(frozen=True)
class Benchmarked:
    """`terms` are each row's part in `Moves`, in standard units and before its weight.

    `places` are the rows' slices.
    """

    shift: Floats
    terms: Floats
    places: np.ndarray
    totals: int
    source: str

    def added_to(self, sums: SlicedSums, rows: Indices, weights: Floats) -> SlicedSums:
        weighted = self.terms[:, rows] * [weights, weights, weights**2, weights**2]
        each = np.array([sums_by(self.places[rows], term, max(sums) + 1) for term in weighted])
        return SlicedSums(
            {k: replace(part, moves=Moves(*each[:, k].tolist())) for k, part in sums.items()}
        )


def benchmarked(outcome: Outcome, known: KnownTotals) -> tuple[Outcome, Benchmarked]:
    model, placed, scored = outcome.trained.model, outcome.placed, outcome.scored
    if model.ratios or placed.cov is not None:
        raise InputError(
            "`benchmark` is for values that add up and have independent errors: not for ratios, "
            "`cov` or shared controls. Leave it out."
        )
    joint, columns, group = Joint(model, placed, scored.estimate), placed.columns, known.group
    if np.isnan(known.sums(scored.estimate)).any():
        raise InputError(
            "`benchmark` needs an estimate of each row. Fill in or drop the blank ones."
        )
    shift, share = _shifts(joint, scored.sd, known)
    noise = np.where(columns.usable, scored.se, 0) ** 2
    together = _covariances(joint, scored.sd, known)
    gap, variance = known.totals - known.sums(scored.estimate), known.sums(together)
    live = variance > 0
    standard = np.divide(gap, variance, out=0 * gap, where=live)
    own = _share_from_the_rows(known, columns.x, noise)
    wrong = chdtrc(live.sum(), gap @ standard / FAR_MARGIN) < TOO_FAR and own < 0.5
    told = 0.0 if wrong else 1 - own
    # What true totals say of each row: its expected error, and the fall in its variance.
    expected = told * together * standard[group]
    learned = told * together**2 / np.where(live, variance, np.inf)[group]
    response = share * (own * known.weights * noise - together)
    residual = np.where(columns.usable, scored.estimate - columns.x, 0)
    weights = columns.loss_weights(columns.usable)
    mean_response = sums_by(group, weights * response) / np.maximum(sums_by(group, weights), 1e-300)
    of_group = np.abs(mean_response * np.bincount(group))[group]
    unit = model.units.unit**2
    terms = np.array([
        shift * (shift - 2 * expected) / unit,
        (shift * (shift + 2 * residual) + 2 * response) / unit,
        4 * (shift * scored.sd / unit) ** 2,
        4 * (shift**2 / unit * noise + np.abs(response) / unit * of_group) / unit,
    ])  # fmt: skip
    source = "raw" if own > 0.5 else "contradicted" if wrong else "known"
    places = model.slices.of_rows(model.standardise(placed.seen)).astype(np.intp)
    found = Benchmarked(shift, terms, places, int(np.count_nonzero(known.sums(share))), source)
    sd = np.sqrt(np.maximum(scored.sd**2 - learned, 0) + (shift - expected) ** 2)
    sums = found.added_to(scored.sums, np.arange(len(shift)), weights)
    moved = replace(scored, estimate=scored.estimate + shift, sd=sd, sums=sums)
    return replace(outcome, scored=moved), found


def _shifts(joint: Joint, sd: Floats, known: KnownTotals) -> tuple[Floats, Floats]:
    """Each row's shift, and its d. A row that would cross a bound stops there."""
    estimate, group = joint.estimate, known.group
    pull, shift = known.weights * _variances(joint, sd), np.zeros(len(estimate))
    size = np.abs(known.totals) + known.sums(np.abs(estimate))
    for _ in range(MOST_CLIPS):
        share = pull / np.maximum(known.sums(pull), 1e-300)[group]
        gap = known.totals - known.sums(estimate + shift)
        wanted = estimate + shift + share * np.where(known.sums(pull) > 0, gap, 0)[group]
        shift = np.nan_to_num(np.clip(wanted, *joint.bounds) - estimate)
        if not (stopped := (wanted < joint.bounds[0]) | (wanted > joint.bounds[1])).any():
            break
        pull = pull * ~stopped
    unmet = np.abs(known.totals - known.sums(estimate + shift)) > 1e-9 * size
    if unmet.any():
        raise InputError(
            f"No estimates add up to the total of {some_of(np.array(known.names)[unmet])}: its "
            "rows are exact or have no weight, or it is beyond their bounds. Check `benchmark` "
            "and `benchmark_weights`."
        )
    return shift, share


def _variances(joint: Joint, sd: Floats) -> Floats:
    """Each row's posterior variance, were its prior normal."""
    model, placed, columns = joint.model, joint.placed, joint.placed.columns
    likelihood = model.likelihood
    center = np.full(len(sd), likelihood.overall_link) if placed.center is None else placed.center
    slope = likelihood.link_slope(center) + 0 * center
    noise = np.where(columns.missing, np.inf, slope * likelihood.linearised(columns, center, 0)[1])
    if model.prior is None:
        return np.where(columns.missing, 0, noise) ** 2
    spread = max(model.prior.sd, float(np.mean(sd**2)) ** 0.5) * slope / np.median(slope)
    with np.errstate(divide="ignore"):
        return 1 / (noise**-2.0 + spread**-2.0)


def _covariances(joint: Joint, sd: Floats, known: KnownTotals) -> Floats:
    """The posterior covariance of each row with the weighted sum of its group."""
    group, count, weights = known.group, len(known.totals), known.weights
    parts = chunks(np.arange(len(sd)), BLOCK_ROWS // 8)

    def summed(part: Indices) -> Floats:
        by_group = sparse.csr_array(
            (weights[part], (group[part], np.arange(len(part)))), (count, len(part))
        )
        return by_group @ joint.shared(part).factor.T

    def of_part(part: Indices) -> Floats:
        shared, variance = joint.shared(part), np.nan_to_num(sd[part] ** 2)
        apart = weights[part] * np.maximum(variance - shared.variance, 0)
        return apart + np.einsum("ki,ik->i", shared.factor, sums[group[part]])

    # A few parts at a time, since each one's sums are as large as the groups are many.
    waves = (parts[start : start + MAX_THREADS] for start in range(0, len(parts), MAX_THREADS))
    sums: Any = sum(sum(in_threads(summed, wave)) for wave in waves)
    result = np.concatenate(in_threads(of_part, parts))
    if (local := joint.within_groups) is not None:
        for signs in probes(count, len(sd)):
            by_row = signs[:, group]
            result += np.sum(by_row * local.along(local.local_root(weights * by_row)), axis=0)
    return result


def _share_from_the_rows(known: KnownTotals, x: Floats, noise: Floats) -> float:
    """1 if the totals are the raw values' own, and 0 if they are as far from those as true ones."""
    variance, gap = known.sums(known.weights * noise), known.totals - known.sums(np.nan_to_num(x))
    if not (live := variance > 0).any():
        return 0.0
    squares = gap[live] ** 2 / variance[live]
    return 1 - float(squares.mean()) ** 0.5 if chdtr(live.sum(), squares.sum()) < TOO_NEAR else 0.0
