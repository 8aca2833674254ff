"""How good the loss report is when θ is fixed and only the noise is drawn again."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
from shapes import SHAPES, depends_on_se, generator, make_table

import shrinkwise as sw


def measure(job):
    shape, n, options = job
    rng = generator(shape, n, options.seed)
    table = make_table(shape, n, rng, options.equal_errors)
    size = table.size if options.size else None
    records = []
    for draw in range(options.draws):
        fit = sw.shrink(table.draw(rng), table.se, method=options.method, size=size)
        loss = np.sum((fit.estimate - table.theta) ** 2)
        rows_covered = np.nan
        if draw < options.draws / (5 if n < 1000 else 25):
            low, high = fit.interval(0.95)
            rows_covered = np.mean((low <= table.theta) & (table.theta <= high))
        report = fit.loss
        records.append([loss, report.estimate, report.unbiased, *report.interval(), rows_covered])
    loss, estimate, sure, low, high, rows_covered = np.array(records).T
    return (
        np.mean((low <= loss) & (loss <= high)),
        np.nanmean(rows_covered),
        np.mean(high - low) / (3.92 * np.sqrt(np.mean((sure - loss) ** 2))),
        np.mean((estimate - loss) ** 2) / np.mean((np.maximum(sure, 0) - loss) ** 2),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--rows", type=int, nargs="+", default=[40, 400, 4000])
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=3)
    parser.add_argument("--equal-errors", action="store_true")
    parser.add_argument("--size", action="store_true", help="give size, on the shapes that need it")
    options = parser.parse_args()
    shapes = [s for s in SHAPES if not (options.equal_errors and depends_on_se(s))]
    shapes = [s for s in shapes if depends_on_se(s) or not options.size]
    jobs = list(product(shapes, options.rows, [options]))
    print(f"{'shape':16}{'rows':>6}  loss covered  rows covered  width  error over SURE's")
    results = []
    with ProcessPoolExecutor() as pool:
        for (shape, n, _), row in zip(jobs, pool.map(measure, jobs), strict=True):
            print(
                f"{shape:16}{n:6}{row[0]:14.3f}{row[1]:14.3f}{row[2]:7.2f}{row[3]:7.2f}", flush=True
            )
            results.append(row)
    covered, rows_covered, width, error = np.array(results).T
    print(f"lowest coverage: loss {covered.min():.3f}, rows {rows_covered.min():.3f}")
    # Without size, the shapes that depend on se are held to coverage alone.
    judged = [options.size or not depends_on_se(shape) for shape, _, _ in jobs]
    for name, values in (("width", width[judged]), ("error", error[judged])):
        print(
            f"{name}: geometric mean {np.exp(np.log(values).mean()):.2f}, worst {values.max():.2f}"
        )


if __name__ == "__main__":
    main()
