"""Questions that involve several rows at once: draws, ranks and the best row."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from shrinkwise.core.arrays import Floats, Indices
from shrinkwise.core.errors import InputError, tail_probability
from shrinkwise.core.threads import in_threads
from shrinkwise.engine.joint import Joint, chunks

MOST_DRAWN_VALUES = 200_000_000
VALUES_AT_ONCE = 4_000_000
DRAWS = 4000
LEAST_POOL = 32
RANKED_SAMPLE, RANKED_ENDS = 50_000, 900
RANKED_BY_DRAWS = 2000  # Rows. Beyond this the other rows act as one known distribution.


@dataclass(frozen=True)
class Ranks:
    """Rank 1 is the highest. `rank` orders the estimates; the true rank lies in the range."""

    rank: Floats
    lower: Floats
    upper: Floats


class Common(NamedTuple):
    """What the draws of a stream's blocks share: a seed for the fit's error, and all effects."""

    seed: int
    effects: Floats | None

    @classmethod
    def of(cls, effects: Any, count: int, rng: np.random.Generator) -> "Common":
        nodes = np.arange(0 if effects is None else effects.pattern.size)
        require_few_draws(count, len(nodes))
        seed = int(rng.integers(1 << 62))
        return cls(seed, None if effects is None else effects.draws(nodes, count, rng))


def require_few_draws(count: int, rows: int) -> None:
    if not 1 <= count <= MOST_DRAWN_VALUES / max(rows, 1):
        raise InputError(
            f"Ask for at least 1 draw, and at most {MOST_DRAWN_VALUES:,} values in all."
        )


def draw(
    joint: Joint, rows: Indices, count: int, rng: np.random.Generator, given: Common | None = None
) -> Floats:
    """An array (count, rows), with the right means, variances and covariances."""
    require_few_draws(count, len(rows))
    parts, local = chunks(rows), joint.within_groups
    factor_seed, group_seed, *seeds = rng.integers(1 << 62, size=2 + len(parts))
    factor_seed, effects = given or (factor_seed, None)
    if effects is not None:
        distinct = np.arange(len(effects))
    elif local is not None:
        distinct = np.unique(local.node[:, rows])
        effects = local.effects.draws(distinct, count, np.random.default_rng(group_seed))

    def of_part(k: int) -> Floats:
        law, shared = joint.law(parts[k]), joint.shared(parts[k])
        mean, variance = law.moments()
        share = np.divide(shared.variance, variance, out=np.zeros(len(mean)), where=variance > 0)
        common = np.random.default_rng(factor_seed).standard_normal((count, len(shared.factor)))
        common = common @ shared.factor
        if effects is not None:
            common += shared.gathered(effects, np.searchsorted(distinct, shared.node))
        generator, apart = np.random.default_rng(seeds[k]), np.sqrt(np.maximum(1 - share, 0))
        common /= np.sqrt(np.maximum(share, 1))
        values = mean + apart * (law.draw(count, generator) - mean) + common
        # Near a bound a normal error would cross it, so there it only picks among the row's draws.
        sd, (low, high) = np.sqrt(variance), joint.bounds
        near = np.flatnonzero((np.minimum(mean - low, high - mean) < 3 * sd) & (share > 0))
        if len(near):
            pool = np.sort(law.take(near).draw(max(count, LEAST_POOL), generator), axis=0)
            z = (
                apart[near] * generator.standard_normal((count, len(near)))
                + common[:, near] / sd[near]
            )
            place = np.minimum(len(pool) * ndtr(z), len(pool) - 1).astype(np.intp)
            values[:, near] = np.take_along_axis(pool, place, axis=0)
        return values

    return np.clip(np.hstack(in_threads(of_part, range(len(parts)))), *joint.bounds)


def ranks(joint: Joint, estimate: Floats, level: float, rng: Any) -> Ranks:
    tail, generator = tail_probability(level), np.random.default_rng(rng)
    rows = np.flatnonzero(~np.isnan(estimate))
    result = np.full((3, len(estimate)), np.nan)
    ordered = np.sort(estimate[rows])
    result[0, rows] = 1 + len(rows) - np.searchsorted(ordered, estimate[rows], side="right")
    if len(rows) <= RANKED_BY_DRAWS:
        order = np.argsort(-draw(joint, rows, DRAWS, generator), axis=1)
        result[1:, rows] = np.quantile(
            1 + np.argsort(order, axis=1), [tail, 1 - tail], 0, method="inverted_cdf"
        )
    else:
        # The highest and lowest rows are all drawn, since there a rank is a small count.
        order, step = rows[np.argsort(estimate[rows])], 1 + len(rows) // RANKED_SAMPLE
        ends = np.append(order[:RANKED_ENDS], order[-RANKED_ENDS:])
        middle = order[RANKED_ENDS:-RANKED_ENDS][step // 2 :: step]
        count = VALUES_AT_ONCE // (4 * (len(ends) + len(middle)))
        values = draw(joint, np.append(ends, middle), count, generator).ravel()
        stands_for = np.append(
            np.ones(len(ends)), np.full(len(middle), (len(rows) - len(ends)) / len(middle))
        )
        falling = np.argsort(-values)
        counts = np.append(0, np.cumsum(np.tile(stands_for, count)[falling]) / count)
        above = counts[np.searchsorted(-values[falling], -joint.quantiles([1 - tail, tail], rows))]
        result[1:, rows] = np.clip([np.floor(above[0]), np.ceil(above[1]) + 1], 1, len(rows))
    return Ranks(*result)


def against_best(joint: Joint, sd: Floats, groups: Indices, rng: Any) -> tuple[Floats, Floats]:
    """P(the row has the highest θ in its group), and E(that highest θ − its own).

    They come from draws of the rows that are in contention.
    """
    generator, estimate = np.random.default_rng(rng), joint.estimate
    bar = np.full(groups.max() + 1, -np.inf)
    np.fmax.at(bar, groups, estimate - 5 * sd)
    rows = np.flatnonzero(estimate + 8 * sd >= bar[groups])
    rows = rows[np.argsort(groups[rows], kind="stable")]
    count = int(np.clip(3 * VALUES_AT_ONCE // len(rows), 100, DRAWS))
    starts = np.flatnonzero(np.diff(groups[rows], prepend=-1))
    cuts = starts[1:][np.diff(starts * count // VALUES_AT_ONCE) > 0]
    chance = np.where(np.isnan(estimate), np.nan, 0.0)
    behind = np.zeros(len(estimate))
    for part in np.split(rows, cuts):
        first = np.flatnonzero(np.diff(groups[part], prepend=-1))
        sizes = np.diff(first, append=len(part))
        for batch in np.array_split(
            np.arange(count), min(count, -(-len(part) * count // (5 * VALUES_AT_ONCE)))
        ):
            values = draw(joint, part, len(batch), generator)
            gaps = np.repeat(np.maximum.reduceat(values, first, axis=1), sizes, axis=1) - values
            best = gaps == 0
            behind[part] += gaps.sum(axis=0) / count
            ties = np.repeat(np.add.reduceat(best, first, axis=1, dtype=int), sizes, axis=1)
            chance[part] += (best / ties).sum(axis=0) / count
    # The leader's regret has the least noise, and the others' differ from it as the estimates do.
    highest, leading = np.full(len(bar), np.nan), leaders(estimate, groups, 1)
    highest[groups[leading]] = (estimate + behind)[leading]
    return chance, highest[groups] - estimate


def leaders(values: Floats, groups: Indices, count: int) -> np.ndarray:
    """A mask of the `count` highest values in each group."""
    lowered, order = -np.nan_to_num(values, nan=-np.inf), np.arange(len(values))
    if 0 < count < len(values) and not groups.any():  # Most rows then need no sorting.
        order = order[lowered <= np.partition(lowered, count)[count]]
    order = order[np.lexsort((lowered[order], groups[order]))]
    place = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    chosen = np.zeros(len(values), dtype=bool)
    chosen[order[place < count]] = True
    return chosen & ~np.isnan(values)
