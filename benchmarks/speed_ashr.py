"""The whole answer against `ash()` with its default output, side by side."""

import argparse

import numpy as np
import polars as pl
from peers import run_peers
from scipy.special import expit
from shapes import SHAPES, generator, make_table
from timing import best_seconds, speed_table, whole_answer

import shrinkwise as sw


def cases(n, seed=7):
    """Each option has something to find."""
    (x, se, theta), rng = speed_table(n, seed), np.random.default_rng([seed, 1])
    size, z = np.ceil(300 * rng.uniform(0.6, 1.6, n) / se**2), rng.normal(size=n)
    groups = rng.integers(n // 100 + 3, size=n)
    effects = rng.normal(0, 0.5, groups.max() + 1)[groups]
    estimated = se * np.sqrt(rng.chisquare(8, n) / 8)
    hits = rng.binomial(size.astype(int), expit(theta / 4 - 3))
    years = size * rng.uniform(0.9, 1.1, n)
    units = rng.integers(n // 10, size=n)
    values = rng.normal(theta[units], 3 * se[units])
    return {
        "plain": lambda: sw.shrink(x, se),
        "size": lambda: sw.shrink(x + 0.2 * np.log(size), se, size=size),
        "groups": lambda: sw.shrink(x + effects, se, groups=groups),
        "covariate": lambda: sw.shrink(x + 0.5 * z, se, covariates=z),
        "df": lambda: sw.shrink(x, estimated, df=8),
        "rates": lambda: sw.shrink_rates(hits, size),
        "counts": lambda: sw.shrink_counts(hits, years),
        "means": lambda: sw.shrink_means(values, units),
    }


def small_tables(count=1000, rows=30):
    x, se, _ = speed_table(count * rows)
    frame = pl.DataFrame({"x": x, "se": se, "table": np.arange(count * rows) // rows})
    return lambda: [*map(whole_answer, sw.by("table", sw.shrink, "x", "se", data=frame).values())]


def by_shape(n, seed):
    """Plain `auto` on each shape of effects, since ashr's time depends on the shape too."""
    ratios = []
    for shape in SHAPES:
        truth = make_table(shape, n, rng := generator(shape, n, seed))
        table = truth.draw(rng), truth.se, truth.theta
        ashr = run_peers("times", [table] * 5, ["ashr default"]).min()
        ours = best_seconds(lambda table=table: whole_answer(sw.shrink(*table[:2])), 9)
        ratios.append(ashr / ours)
        print(f"  {shape:16}{ours:8.3f} s, ratio {ratios[-1]:.1f}", flush=True)
    print(f"geometric mean {np.exp(np.mean(np.log(ratios))):.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="cases to time; by default all")
    parser.add_argument("--rows", type=int, nargs="*", default=[1000, 1_000_000])
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--alone", action="store_true", help="without ashr")
    parser.add_argument("--shapes", action="store_true", help="plain tables of every shape")
    options = parser.parse_args()
    if options.shapes:
        return by_shape(options.rows[0], options.seed)
    for n in options.rows:
        repeat, tables = (9 if n < 100_000 else 1), [speed_table(n, options.seed)]
        ashr = (
            np.nan if options.alone else run_peers("times", tables * repeat, ["ashr default"]).min()
        )
        print(f"{n:,} rows: ashr {ashr:.3g} s")
        for name, fit in cases(n, options.seed).items():
            if name in options.only or not options.only:
                ours = best_seconds(lambda fit=fit: whole_answer(fit()), max(repeat, 2))
                print(f"  {name:10}{ours:8.3f} s, ratio {ashr / ours:.1f}", flush=True)
    if "by" in options.only or not options.only:
        print(f"1,000 tables of 30 rows: {best_seconds(small_tables(), 1):.1f} s")


if __name__ == "__main__":
    main()
