"""Whether the parts' losses, the refutations and the signs can be relied on."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
from peers import cached_peers
from shapes import HELD_OUT, TUNED, depends_on_se, generator, make_table

import shrinkwise as sw


def covers(loss, errors):
    low, high = loss.interval()
    return low <= errors.sum() <= high


def parts(shape, n, options):
    """Coverage: for fixed rows with θ fixed, and for the winners over draws of θ."""
    rng, records = generator(shape, n, options.seed), []
    table = make_table(shape, n, rng)
    quarters = np.quantile(table.se, [0.25, 0.75])
    fixed = [
        table.se <= quarters[0],
        table.se > quarters[1],
        rng.random(n) < 0.1,
        np.argsort(np.argsort(-table.theta)) < n // 5,
    ]
    for _ in range(options.draws):
        fit = sw.shrink(table.draw(rng), table.se)
        errors = (fit.estimate - table.theta) ** 2
        found = [covers(fit.loss_of(rows), errors[rows]) for rows in fixed]
        fresh = make_table(shape, n, rng)
        fit = sw.shrink(
            fresh.draw(rng), fresh.se, size=fresh.size if depends_on_se(shape) else None
        )
        errors = (fit.estimate - fresh.theta) ** 2
        winners = fit.top(n // 10), fit.top(5, raw=True)
        records.append(found + [covers(fit.loss_of(rows), errors[rows]) for rows in winners])
    return np.mean(records, axis=0)


def _mostly_null(rng, n, share):
    se = np.exp(rng.normal(0, 0.5, n))
    theta = (rng.random(n) > share) * rng.laplace(0, 2, n)
    return rng.normal(theta, se), se, theta


def _too_large(share):
    def table(rng, n):
        x, se, theta = _mostly_null(rng, n, share)
        return x, 1.5 * se, theta, {}

    return table


def _shared_sample(rng, n):
    """Means of pupils' scores, with the same pupils' mean earlier score as a covariate."""
    se, earlier, (one, two) = (
        np.exp(rng.normal(0, 0.3, n)),
        rng.normal(0, 1, n),
        rng.normal(size=(2, n)),
    )
    theta = 0.8 * earlier + rng.normal(0, 0.25, n)
    return theta + se * one, se, theta, {"covariates": earlier + se * (0.8 * one + 0.6 * two)}


def _significant(share, bar):
    def table(rng, n):
        x, se, theta = _mostly_null(rng, 1500 * n if bar > 3 else 30 * n, share)
        kept = np.flatnonzero(np.abs(x) > bar * se)[:n]
        return x[kept], se[kept], theta[kept], {}

    return table


def _sound(share):
    return lambda rng, n: (*_mostly_null(rng, n, share), {})


def _sound_with_context(rng, n):
    x, se, theta = _mostly_null(rng, n, 1)
    z, groups = rng.normal(size=n), np.arange(n) // 2
    effects = z + rng.normal(size=n)[groups]
    return x + effects, se, theta + effects, {"covariates": z, "groups": groups}


def _sound_with_df(rng, n):
    x, se, theta = _mostly_null(rng, n, 1)
    return x, se * np.sqrt(rng.chisquare(4, n) / 4), theta, {"df": 4}


BROKEN = {
    "se 1.5×, 95% null": _too_large(0.95),
    "se 1.5×, 80% null": _too_large(0.8),
    "shared sample": _shared_sample,
    "|z| > 3.3, all null": _significant(1, 3.3),
    "|z| > 1.96, 50% null": _significant(0.5, 1.96),
    "|z| > 1.96, no null": _significant(0, 1.96),
    "sound, all null": _sound(1),
    "sound, 90% null": _sound(0.9),
    "sound, context": _sound_with_context,
    "sound, df": _sound_with_df,
}


def refutation(kind, n, options):
    rng, records = generator(kind, n, options.seed), []
    for _ in range(options.draws):
        x, se, theta, given = BROKEN[kind](rng, n)
        fit = sw.shrink(x, se, **given)
        records.append([fit.loss.refuted, covers(fit.loss, (fit.estimate - theta) ** 2)])
    return np.mean(records, axis=0)


EFFECTS = {
    "normal": lambda r, n: r.normal(0, 3, n),
    "Laplace": lambda r, n: r.laplace(0, 1.2, n),
    "one-sided": lambda r, n: r.gamma(2, 1.2, n),
    "clear of 0": lambda r, n: r.choice([-1, 1], n) * r.normal(3, 0.7, n),
}


def signs(kind, n, options):
    """Over all tables: wrong signs among the discoveries, and the discoveries against ashr's."""
    (shape, share), records, tables = kind, [], []
    rng = generator(str(kind), n, options.seed)
    for _ in range(options.draws // (1 if share == 1 else 4 if share > 0.95 else 20)):
        se = np.exp(rng.normal(0, 0.4, n))
        theta = (rng.random(n) >= share) * EFFECTS[shape](rng, n)
        fit = sw.shrink(x := rng.normal(theta, se), se)
        found = fit.discoveries(0.05)
        records.append([found.sum(), np.sum((fit.estimate * theta)[found] <= 0), found.any()])
        tables.append((x, se, theta))
    found, wrong, some = np.sum(records, axis=0)
    theirs = np.nan if share == 1 else cached_peers("discoveries", tables, ["ashr signs"]).sum()
    return wrong / max(found, 1), found / theirs, some / len(records)


MEASURES = {
    "parts": (parts, ["precise", "noisy", "random", "high θ", "top tenth", "top 5 raw"]),
    "refutation": (refutation, ["refuted", "covered"]),
    "signs": (signs, ["false signs", "over ashr", "with any"]),
}


def run(job):
    what, *arguments = job
    return MEASURES[what][0](*arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=MEASURES)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000])
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--tuning", action="store_true", help="parts on the tuning shapes")
    options = parser.parse_args()
    kinds = {
        "parts": TUNED if options.tuning else HELD_OUT,
        "refutation": BROKEN,
        "signs": [*product(EFFECTS, (0, 0.5, 0.9, 0.99)), ("normal", 1)],
    }[options.what]
    jobs = list(product([options.what], kinds, options.rows, [options]))
    print(f"{'':24}{'rows':>6}", *(f"{name:>11}" for name in MEASURES[options.what][1]))
    with ProcessPoolExecutor() as pool:
        for (_, kind, n, _), row in zip(jobs, pool.map(run, jobs), strict=True):
            print(f"{kind!s:24}{n:6}", *(f"{value:11.3f}" for value in row), flush=True)


if __name__ == "__main__":
    main()
