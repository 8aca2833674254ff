"""Choose a function's setting by its estimated loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import InputError, finite_number
from shrinkwise.loss import Loss
from shrinkwise.loss.blackbox import probes as probing
from shrinkwise.loss.blackbox.problem import Problem
from shrinkwise.loss.blackbox.sure import Trial

COARSE_SETTINGS, REFINEMENTS = 5, 7
MOST_SETTINGS = 1000
SKETCH_SIZE = 4096


@dataclass(frozen=True)
class Tuned:
    """`curve` is SURE at each of `settings`. `loss` is that of `best`, `optimism` included."""

    best: Any
    loss: Loss
    optimism: float
    calls: int
    settings: tuple[Any, ...] = field(repr=False)
    curve: Floats = field(repr=False)
    estimate: Floats = field(repr=False)


class _Search:
    """Evaluates settings on common probes, and keeps only the best one's output."""

    def __init__(self, f: Callable[[Any, Any], Any], probes: probing.Probes) -> None:
        self.f, self.probes = f, probes
        self.settings: list[Any] = []
        self.curve: list[float] = []
        self.sketches: list[Floats] = []

    def __call__(self, setting: Any) -> float:
        trial = Trial(partial(_with_setting, self.f, setting), self.probes.problem)
        noise = self.probes.problem.noise
        responses = list(trial.responses(self.probes))
        # SURE's error is 2·(noise·answer − trace), so two settings' errors differ as these do.
        slopes = np.ravel(responses) * self.probes.unit_response / np.sqrt(len(responses))
        spread = (
            np.sqrt(noise.square_trace / noise.trace) if noise.operator is not None else noise.sd
        )
        self.sketches.append(2 * _sketch(np.append(spread * trial.residual, slopes)))
        traces = self.probes.traces(responses)
        sure = trial.sure(traces)
        if sure < min(self.curve, default=np.inf):
            self.best = setting, trial, traces
        self.settings.append(setting)
        self.curve.append(sure)
        return sure


def _with_setting(f: Callable[[Any, Any], Any], setting: Any, y: Any) -> Any:
    return f(y, setting)


def _sketch(vector: Floats) -> Floats:
    """A short vector that keeps distances: the long one's folds, summed with fixed signs."""
    if len(vector) <= SKETCH_SIZE:
        return vector
    folds = np.pad(vector, (0, -len(vector) % SKETCH_SIZE)).reshape(-1, SKETCH_SIZE)
    return np.sum(
        folds * (2 * np.random.default_rng(0).integers(2, size=folds.shape, dtype=np.int8) - 1),
        axis=0,
    )


def _optimism(curve: Floats, sketches: Floats) -> float:
    """How far the least of several noisy estimates falls below its own truth, by simulation."""
    sketches = sketches - sketches[curve.argmin()]
    variances, directions = np.linalg.eigh(sketches @ sketches.T)
    noise = np.random.default_rng(0).standard_normal((1000, len(curve)))
    errors = np.vstack([noise, -noise]) @ (directions * np.sqrt(np.maximum(variances, 0))).T
    # The observed gaps already hold one dose of noise, so take its share out of them first.
    gaps = np.sqrt(np.maximum((curve - curve.min()) ** 2 - np.sum(sketches**2, axis=1), 0))
    chosen = (gaps + errors).argmin(axis=1)
    return max(0.0, -float(errors[np.arange(len(errors)), chosen].mean()))


def _scan(search: _Search, bounds: Any) -> None:
    """A coarse scan, then parabolas through the best point and its neighbours."""
    if len(bounds) != 2 or not finite_number(bounds[0], "bounds") < finite_number(
        bounds[1], "bounds"
    ):
        raise InputError("bounds must be (low, high), with low below high.")
    logarithmic = bounds[0] > 0
    low, high = np.log(bounds) if logarithmic else bounds

    def at(place: float) -> float:
        return search(float(np.clip(np.exp(place) if logarithmic else place, *bounds)))

    seen = {place: at(place) for place in np.linspace(low, high, COARSE_SETTINGS)}
    for _ in range(REFINEMENTS):
        places = np.array(sorted(seen))
        values = np.array([seen[place] for place in places])
        best = int(values.argmin())
        if best in (0, len(places) - 1):
            place = places[:2].mean() if best == 0 else places[-2:].mean()
        else:
            offsets = places[best - 1 : best + 2] - places[best]
            curve, slope, _ = np.polyfit(offsets, values[best - 1 : best + 2], 2)
            move, wider = (
                -slope / (2 * curve) if curve > 0 else 0,
                offsets[np.abs(offsets).argmax()],
            )
            # A point very near the best teaches little, so probe the wider side instead.
            place = places[best] + (move if abs(move) > 0.2 * abs(wider) else 0.38 * wider)
        seen[place] = at(place)


def tune(
    f: Callable[[Any, Any], Any],
    y: Any,
    sigma: Any = None,
    grid: Sequence[Any] | None = None,
    *,
    bounds: tuple[float, float] | None = None,
    cov: Any = None,
    calls: int | None = None,
    rng: Any = 0,
) -> Tuned:
    """The setting at which f(y, setting) has the least estimated loss.

    Give `grid`, settings of any type that are all tried, or `bounds`, a range that is searched at
    twelve points, on a log scale if it is positive. `calls` is the most calls for each setting.
    The other arguments are those of `estimate_loss`.
    """
    if (grid is None) == (bounds is None) or (
        grid is not None and not 0 < len(grid) <= MOST_SETTINGS
    ):
        raise InputError(f"Give either bounds, or a grid of 1 to {MOST_SETTINGS:,} settings.")
    problem = Problem.of(y, sigma, cov, rng)
    probes = probing.choose(problem, None if calls is None else calls - 1, rng, few=True)
    search = _Search(f, probes)
    if grid is None:
        _scan(search, bounds)
    for setting in () if grid is None else grid:
        search(setting)
    best, trial, traces = search.best
    trial.require_repeatable()
    optimism = _optimism(np.array(search.curve), np.array(search.sketches))
    order = np.argsort(search.settings).tolist() if grid is None else range(len(grid))
    settings, notes = tuple(search.settings[k] for k in order), [probes.describe()]
    if (
        len(settings) > 2
        and isinstance(best, Real)
        and (best is settings[0] or best is settings[-1])
    ):
        notes.append(
            "The best setting is the first or the last one tried, so a better may lie beyond."
        )
    scale = problem.noise.unit**2
    curve, count = scale * np.array(search.curve)[order], len(settings) * (1 + probes.count) + 1
    loss = trial.loss(traces, notes, optimism)
    return Tuned(
        best, loss, scale * optimism, count, settings, curve, trial.answer.reshape(problem.shape)
    )
