"""Rates and Poisson counts: error against the true rule and the conjugate fit, and coverage."""

import argparse
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from count_shapes import (
    CONJUGATE,
    SHAPES,
    VERBS,
    count_generator,
    is_conjugate,
    make_count_table,
    true_rule,
)


def accuracy(job):
    """With new true rates in each table."""
    kind, shape, n, options = job
    rng, errors, covered = count_generator(kind, shape, n, options.seed), [], []
    for _ in range(options.draws or (12 if n > 1000 else 300)):
        table = make_count_table(kind, shape, n, rng)
        k = table.draw(rng)
        fit = VERBS[kind](k, table.size, method=options.method)
        conjugate = VERBS[kind](k, table.size, method=CONJUGATE[kind])
        rules = fit.estimate, true_rule(kind, shape, k, table.size), conjugate.estimate
        errors.append([table.error(estimate) for estimate in rules])
        low, high = fit.interval(0.95)
        covered.append(np.mean((low <= table.theta) & (table.theta <= high)))
    ours, true, conjugate = np.sum(errors, axis=0)
    return ours / true, ours / conjugate, np.mean(covered), np.min(covered)


def loss(job):
    """With the true rates fixed, and only the counts drawn again."""
    kind, shape, n, options = job
    rng, records = count_generator(kind, shape, n, options.seed), []
    table = make_count_table(kind, shape, n, rng)
    for _ in range(options.draws or 400):
        fit = VERBS[kind](table.draw(rng), table.size, method=options.method)
        figures = fit.loss.estimate, fit.prior_free_loss, *fit.loss.interval(), fit.loss.raw
        records.append([table.error(fit.estimate), *figures])
    true, estimate, free, low, high, raw = np.array(records).T
    width = np.mean(high - low) / (3.92 * np.sqrt(np.mean((estimate - true) ** 2)))
    covered = np.mean((low <= true) & (true <= high))
    return covered, width, estimate.mean() / true.mean(), np.mean(free - true) / raw.mean()


HEADINGS = {
    accuracy: ["over true rule", "over conjugate", "rows covered", "worst table"],
    loss: ["loss covered", "width", "estimate/loss", "bias/raw"],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=[measure.__name__ for measure in HEADINGS])
    parser.add_argument("--rows", type=int, nargs="+", default=[50, 3000])
    parser.add_argument("--method", default="auto")
    parser.add_argument("--kind", choices=SHAPES)
    parser.add_argument("--draws", type=int)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--tuning", action="store_true", help="only the first six shapes of each")
    options = parser.parse_args()
    measure = accuracy if options.what == "accuracy" else loss
    jobs = [
        (kind, shape, n, options)
        for n in options.rows
        for kind in ([options.kind] if options.kind else SHAPES)
        for shape in list(SHAPES[kind])[: 6 if options.tuning else None]
    ]
    print(f"{'* conjugate':26}{'rows':>6}", *(f"{name:>15}" for name in HEADINGS[measure]))
    with ProcessPoolExecutor() as pool:
        for (kind, shape, n, _), row in zip(jobs, pool.map(measure, jobs), strict=True):
            name = f"{kind}: {shape}{'*' * is_conjugate(shape)}"
            print(f"{name:26}{n:6}", *(f"{value:15.3f}" for value in row), flush=True)


if __name__ == "__main__":
    main()
