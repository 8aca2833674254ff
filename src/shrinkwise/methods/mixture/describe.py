"""A fitted prior in plain words."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtr, ndtri

from shrinkwise.core.arrays import Floats, column_dots, weighted_quantile
from shrinkwise.core.normal_mixture import NormalMixture
from shrinkwise.core.rate_laws import RateMixture
from shrinkwise.likelihoods.conjugate import EDGE
from shrinkwise.methods.base import Prior, Sample
from shrinkwise.methods.mixture.prior import MixturePrior
from shrinkwise.methods.mixture.terms import Term
from shrinkwise.rows.block import Block, Units

GRID = 201
LEAST_NAMED_SHARE = 0.03


def describe(priors: Sequence[MixturePrior], shares: Floats, sample: Sample) -> Prior:
    """The prior of a typical row, and the trends of the fit with the largest share in it."""
    row, se = sample.likelihood.typical_row(sample.points, sample.median_log_se)
    units = sample.units
    laws = [prior.at(row) for prior in priors]
    law = laws[0].mix(laws, shares)
    mean, variance = (float(moment[0]) for moment in law.moments())
    # A fitted prior is sent to workers, so it must not hold on to the rows.
    trends = _trends(priors, shares, sample, row, se)
    if isinstance(law, RateMixture):
        shape = partial(_rates, law, se, units, sample.rows, priors[int(shares.argmax())])
    else:
        assert isinstance(law, NormalMixture)
        shape = partial(_shape, law, variance**0.5, se, units, sample.rows)
    wording = partial(_followed, shape, trends)
    return Prior(units.origin + units.unit * mean, units.unit * variance**0.5, wording)


def _followed(first: Callable[[], str], others: list[str]) -> str:
    return " ".join([first(), *others])


def _rates(law: RateMixture, se: float, units: Units, rows: int, leader: MixturePrior) -> str:
    def show(rate: float) -> str:
        value = units.origin + units.unit * rate
        decimals = 1 - int(np.floor(np.log10(units.unit * (high - low) / 4 + 1e-300)))
        return f"{round(value, min(decimals, 300)) + 0.0:.12g}"

    low, high = law.quantiles([0.05, 0.95])[:, 0].tolist()
    (means, variances), mean = law.component_moments(), float(law.moments()[0][0])
    words = [
        f"True values average {show(mean)}, and 90% seem to lie from {show(low)} to {show(high)}."
    ]
    at_bounds = {0: law.a == 0, 1: law.b == 0}
    inside = law.weights * ~(at_bounds[0] | at_bounds[1])
    blurred = np.hypot(np.sqrt(variances), max(se, (high - low) / 6) / 2)
    peaks = _peaks(NormalMixture(inside / inside.sum(), means, blurred))
    if len(peaks) > 1:
        words.append(f"They form {len(peaks)} clusters, near {', '.join(map(show, peaks))}.")
    for bound, atoms in at_bounds.items():
        if (share := column_dots(law.weights, 1.0 * atoms)[0]) > LEAST_NAMED_SHARE:
            words.append(f"About {share:.0%} may be exactly {show(bound)}.")
    pinned = slice(len(leader.mass) - leader.family.pinned, None)
    strays = leader.mass[pinned] @ (np.abs(leader.family.means[pinned]) < EDGE)
    if rows * strays > 0.5:
        words.append("A few lie far from the rest, and are left nearly as they are.")
    return " ".join(words)


def _shape(law: NormalMixture, sd: float, se: float, units: Units, rows: int) -> str:
    # Below the noise, detail cannot be seen, so shapes are judged on a slightly blurred prior.
    blurred = NormalMixture(law.weights, law.means, np.hypot(law.sds, se / 3))
    low, middle, high = _rough_quantiles(blurred, [0.1, 0.5, 0.9])

    def show(value: float) -> str:
        decimals = 1 - int(np.floor(np.log10(units.unit * se / 3)))
        return f"{round(units.origin + units.unit * value, decimals) + 0.0:.12g}"

    peaks = _peaks(
        NormalMixture(law.weights, law.means, np.hypot(law.sds, max(se, (high - low) / 6) / 2))
    )
    if len(peaks) > 1:
        return f"{len(peaks)} clusters of true values, near {', '.join(map(show, peaks))}."
    width = (high - low) / 2.563
    reach = max(3 * width, 2 * se)
    below, above = law.at_most(middle - reach)[0], law.at_least(middle + reach)[0]
    far_out = law.at_most(middle - 2 * reach)[0] + law.at_least(middle + 2 * reach)[0]
    if (sd > 1.3 * width and below + above > 0) or rows * far_out > 2:
        side = "above" if above > 4 * below else "below" if below > 4 * above else "either side of"
        return (
            f"A bulk of true values near {show(middle)}, and a few large ones, which keep most of "
            f"their size: about {100 * (below + above):.2g}% lie over {units.unit * reach:.2g} "
            f"{side} it."
        )
    if sd < se / 3:
        return f"One centre, {show(middle)}. The true values differ by much less than the noise."
    skew = (high + low - 2 * middle) / (high - low)
    tail = "" if abs(skew) < 0.15 else f", with a longer tail {'above' if skew > 0 else 'below'}"
    return f"One spread of true values about {show(middle)}, with sd {units.unit * sd:.3g}{tail}."


def _rough_quantiles(law: NormalMixture, levels: list[float]) -> list[float]:
    """Of one row, by interpolation between points about each component."""
    points = np.sort(
        law.means + law.sds * np.linspace(-2.8, 2.8, 3 + 100 // len(law.sds)), axis=None
    )
    below = law.weights[:, 0] @ ndtr((points - law.means) / law.sds)
    return np.interp(ndtri(levels), ndtri(np.clip(below, 1e-12, 1 - 1e-12)), points).tolist()


def _peaks(law: NormalMixture) -> list[float]:
    """Modes that a deep valley parts from each other, and that hold a tenth of the rows or more."""
    if np.ptp(law.means) <= law.sds.min():  # Normals about one centre have one mode.
        return []
    low, high = _rough_quantiles(law, [0.01, 0.99])
    edges = np.linspace(low, high, GRID)
    mass = np.diff(law.take(np.zeros(GRID, dtype=np.intp)).at_most(edges))
    rim = np.minimum(np.maximum.accumulate(mass), np.maximum.accumulate(mass[::-1])[::-1])
    valleys = np.flatnonzero((mass[1:-1] < 0.5 * rim[1:-1]) & (np.diff(np.sign(np.diff(mass))) > 0))
    hills = np.split(np.arange(len(mass)), valleys + 1)
    return [float(edges[hill[mass[hill].argmax()]]) for hill in hills if mass[hill].sum() > 0.1]


def _trends(
    priors: Sequence[MixturePrior], shares: Floats, sample: Sample, row: Block, se: float
) -> list[str]:
    """What the centre and the spread are at small, middling and large sizes, where they differ."""
    words, points, units = [], sample.points, sample.units
    if points.log_size is not None and any(Term.SPREAD_SIZE in prior.free for prior in priors):
        sizes = weighted_quantile(points.log_size, points.weight, [0.1, 0.5, 0.9])
        rows = replace(row.take(np.zeros(3, dtype=np.intp)), log_size=sizes)
        laws = [prior.at(rows) for prior in priors]
        mean, variance = laws[0].mix(laws, shares).moments()
        sd, at = np.sqrt(variance), np.exp(units.size_origin + units.size_unit * sizes)
        for name, values, least in (
            ("centre", units.restore(mean), 0.25 * units.unit * min(se, 2 * sd[1])),
            ("spread", units.unit * sd, 0.35 * units.unit * max(sd[1], se / 3)),
        ):
            if np.ptp(values) > least:
                digits = 2 + max(0, int(np.log10(np.abs(values).max() / np.ptp(values)) + 0.7))
                low, middle, high = (
                    f"{v:.{digits}g} at {s:,.0f}" if s >= 100 else f"{v:.{digits}g} at {s:.2g}"
                    for v, s in zip(values, at, strict=True)
                )
                way = "rises" if values[2] > values[0] else "falls"
                if np.ptp(values) > 1.2 * abs(values[2] - values[0]):
                    way = "bends"
                words.append(
                    f"The {name} {way} with {sample.likelihood.size_name}: {low}, {middle}, {high}."
                )
    power = priors[int(shares.argmax())].values[Term.SPREAD_SE]
    if abs(power) > 0.2:
        words.append(f"{'Noisier' if power > 0 else 'More precise'} rows spread more widely.")
    return words
