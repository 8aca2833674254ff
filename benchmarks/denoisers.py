"""`estimate_loss`, `tune` and `compare` on standard rules and on real pictures."""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

import numpy as np
from scipy import fft, interpolate, ndimage
from skimage import data, filters, restoration
from sklearn.linear_model import lars_path_gram
from timing import best_seconds

import shrinkwise as sw

SIGMA = 0.1
PICTURES = ("camera", "coins", "moon")
#: Each filter, with a usual setting and the range that is tuned over.
FILTERS = {
    "total variation": (lambda y, t: restoration.denoise_tv_chambolle(y, weight=t), 0.1, (0.01, 1)),
    "wavelet": (lambda y, t: restoration.denoise_wavelet(y, sigma=t), 0.1, (0.02, 0.4)),
    "non-local means": (
        lambda y, t: restoration.denoise_nl_means(y, 5, 5, h=t, sigma=SIGMA), 0.07, (0.02, 0.4)
    ),
    "median": (lambda y, t: filters.median(y, np.ones((t, t))), 3, None),
}  # fmt: skip


def hard(y, t):
    return y * (np.abs(y) > t)


def soft(y, t):
    return np.sign(y) * np.maximum(np.abs(y) - t, 0)


def picture(name, side):
    image = getattr(data, name)() / 255
    top, left = ((length - side) // 2 for length in image.shape)
    return image[top : top + side, left : left + side]


def vector_rule(name, n):
    """(θ, f, its exact divergence or None), for noise of sd 1."""
    rng = np.random.default_rng(n)
    sparse = 4 * rng.standard_normal(n) * (np.arange(n) % 5 == 0)
    design = rng.standard_normal((n, min(n // 2, 30))) / np.sqrt(n)
    gram, signal = design.T @ design, design @ sparse[: design.shape[1]]

    def lasso(y):
        path = lars_path_gram(design.T @ y, gram, n_samples=n, alpha_min=1 / n, method="lasso")
        return path[2][:, -1]

    if name == "soft":
        return sparse, partial(soft, t=1.2), lambda y: np.sum(np.abs(y) > 1.2)
    if name == "hard":
        return sparse, partial(hard, t=2), None
    if name == "lasso":
        return signal, lambda y: design @ lasso(y), lambda y: np.sum(np.abs(lasso(y)) > 1e-12)
    if name == "ridge":
        hat = design @ np.linalg.solve(gram + 0.3 * np.eye(len(gram)), design.T)
    else:
        places = np.linspace(0, 1, n)
        hat, signal = (
            interpolate.make_smoothing_spline(places, np.eye(n), lam=1e-3)(places),
            3 * np.sin(9 * places),
        )
    return signal, lambda y: hat @ y, lambda y: hat.trace()


def picture_rule(name):
    if name == "hard DCT":
        return lambda y: fft.idctn(hard(fft.dctn(y, norm="ortho"), 2 * SIGMA), norm="ortho")
    if name == "8-bit blur":
        return lambda y: np.round(255 * ndimage.gaussian_filter(y, 1).clip(0, 1)) / 255
    return partial(FILTERS[name][0], t=FILTERS[name][1])


def coverage(draws, job):
    name, size = job
    if size in PICTURES:
        theta, f, divergence, sigma = picture(size, 100), picture_rule(name), None, SIGMA
    else:
        (theta, f, divergence), sigma = vector_rule(name, size), 1
    rng, records = np.random.default_rng(11), []
    for draw in range(draws):
        y = rng.normal(theta, sigma)
        loss = sw.estimate_loss(f, y, sigma, rng=draw)
        sure = np.sum((f(y) - y) ** 2) + 2 * divergence(y) - y.size if divergence else np.nan
        records.append([np.sum((f(y) - theta) ** 2), loss.unbiased, sure, *loss.interval()])
    true, ours, sure, low, high = np.array(records).T
    error = np.sqrt(np.mean((ours - true) ** 2) / np.mean((sure - true) ** 2))
    covered, width = np.mean((low <= true) & (true <= high)), np.mean(high - low) / loss.raw
    return f"{name:16}{size!s:>8}  covered {covered:.3f}  width {width:.3f}  error {error:.2f}"


def tuning(job):
    name, image = job
    theta, (f, _, bounds) = picture(image, 256), FILTERS[name]
    y = np.random.default_rng(12).normal(theta, SIGMA)
    grid = [1, 3, 5, 7, 9, 11, 13] if bounds is None else np.geomspace(*bounds, 25).tolist()
    calls = []

    def counted(y, t):
        calls.append(t)
        return f(y, t)

    tuned = sw.tune(f, y, SIGMA, **({"grid": grid} if bounds is None else {"bounds": bounds}))
    invariant, (_, scores) = restoration.calibrate_denoiser(
        y, counted, {"t": grid}, extra_output=True
    )
    errors = [np.mean((f(y, t) - theta) ** 2) for t in grid]
    # The peer is credited with the better of its own output and the plain filter at its setting.
    theirs = min(errors[np.argmin(scores)], np.mean((invariant(y) - theta) ** 2))
    ours = np.mean((tuned.estimate - theta) ** 2)
    return name, image, *(10 * np.log10([ours, theirs] / np.min(errors))), tuned.calls, len(calls)


def comparison(draws, job):
    n, first, second = job
    theta, rng = vector_rule("soft", n)[0], np.random.default_rng(3)
    one, other = (partial(rule, t=t) for rule, t in (first, second))
    records = []
    for draw in range(draws):
        y = rng.normal(theta)
        result = sw.compare(one, other, y, 1, rng=draw)
        gap = np.sum((one(y) - theta) ** 2 - (other(y) - theta) ** 2)
        named = {"first": -1, "second": 1, "undecided": 0}[result.winner]
        records.append([named * gap < 0, named * gap > 0, abs(gap) > 4 * result.se])
    wrong, right, clear = np.array(records).T
    return wrong.mean(), np.sum(right & clear), clear.sum()


def speed():
    y, inside = np.random.default_rng(4).normal(size=(1000, 1000)), []

    def blur(y):
        start = time.perf_counter()
        answer = ndimage.gaussian_filter(y, 1)
        inside.append(time.perf_counter() - start)
        return answer

    def own_seconds():
        inside.clear()
        return best_seconds(lambda: sw.estimate_loss(blur, y, 1), 1) - sum(inside)

    ours, median = (
        min(own_seconds() for _ in range(5)),
        best_seconds(lambda: ndimage.median_filter(y, 3)),
    )
    print(
        f"10⁶ points: {len(inside)} calls, own work {ours:.3f} s, one median filter {median:.3f} s"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["speed", "coverage", "tune", "compare"])
    parser.add_argument("--draws", type=int, default=400)
    options = parser.parse_args()
    if "speed" in options.parts:
        speed()
    with ProcessPoolExecutor() as pool:
        if "coverage" in options.parts:
            jobs = [*product(["soft", "hard", "ridge", "lasso", "spline"], [10, 50, 1000])]
            jobs += zip([*FILTERS, "hard DCT", "8-bit blur"], 2 * PICTURES, strict=True)
            for line in pool.map(partial(coverage, options.draws), jobs):
                print(line, flush=True)
        if "tune" in options.parts:
            rows = list(pool.map(tuning, product(FILTERS, PICTURES)))
            for row in [*rows, ("mean", "", *np.mean([row[2:] for row in rows], axis=0))]:
                print(
                    "{:16}{:8} dB lost: ours {:.3f}, theirs {:.3f}; calls {:.0f}, {:.0f}".format(
                        *row
                    )
                )
        if "compare" in options.parts:
            rivals = [(soft, 1.0), (soft, 0.8), (soft, 2.0), (hard, 2.0), (hard, 2.6)]
            jobs = product([10, 100, 2000], [(soft, 0.9)], rivals)
            wrong, right, clear = np.array(
                list(pool.map(partial(comparison, options.draws), jobs))
            ).T
            print(f"wrong ≤ {wrong.max():.3f}; right when clear {right.sum() / clear.sum():.3f}")


if __name__ == "__main__":
    main()
