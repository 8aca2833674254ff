"""The error of `auto` over that of each peer, on the same simulated tables."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
from peers import peer_errors
from shapes import SHAPES, SIZES, Table, depends_on_se, fresh_draws

import shrinkwise as sw

R_PEERS = ["ashr", "ashr mode", "NPMLE"]


def measure(job):
    shape, n, seed = job
    tables = fresh_draws(shape, n, seed)

    def error(sized=False, method="auto"):
        total = 0
        for x, se, theta in tables:
            fit = sw.shrink(x, se, method=method, size=Table(theta, se).size if sized else None)
            total += np.sum((fit.estimate - theta) ** 2)
        return total

    sized = error(sized=True)
    ours = sized if depends_on_se(shape) else error()
    raw = sum(np.sum((x - theta) ** 2) for x, _, theta in tables)
    # `normal` is REML, and the tests hold it to metafor's.
    return [ours, sized, raw, error(method="normal"), *peer_errors(tables, R_PEERS).sum(axis=0)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    jobs = list(product(SHAPES, SIZES, [parser.parse_args().seed]))
    with ProcessPoolExecutor() as pool:
        errors = np.array(list(pool.map(measure, jobs))).reshape(len(SHAPES), len(SIZES), -1)
    ours, sized, raw, peers = *errors.transpose(2, 0, 1)[:3], errors[:, :, 3:]
    ratios = np.hstack([ours, sized]) / np.tile(peers.min(axis=2), 2)
    print(f"error over the best peer's at {SIZES} rows; then the same with size always given")
    for shape, row in zip([*SHAPES, "worst"], [*ratios, ratios.max(axis=0)], strict=True):
        print(f"{shape:16}", *(f"{ratio:6.3f}" for ratio in row))
    print(f"worst error over raw: {np.max(ours / raw):.3f}")
    means = np.exp(np.log(ours[:, :, None] / peers).mean(axis=(0, 1)))
    for peer, mean in zip(["REML", *R_PEERS], means, strict=True):
        print(f"geometric mean against {peer}: {mean:.3f}")


if __name__ == "__main__":
    main()
