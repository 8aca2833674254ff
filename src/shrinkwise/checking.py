"""Was it right? Score methods on a measurement that they did not see."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkwise.arrays import Floats, own_stream
from shrinkwise.errors import InputError
from shrinkwise.means import shrink_means
from shrinkwise.rates import checked_counts, shrink_rates
from shrinkwise.result import Fit
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.labels import Labels
from shrinkwise.shrinking import shrink
from shrinkwise.summary import text_table

METHODS = ("auto", "normal", "james-stein", "scale-mixture", "npmle")
HELD_BACK = 0.2  # The share of each row's information that thinning holds back.
_Split = tuple[Callable[[Any], Fit], Floats, Floats]


@dataclass(frozen=True)
class Score:
    """A method's loss as `measured`, with that figure's se, beside the loss that it `predicted`."""

    method: str
    measured: float
    measured_se: float
    over_raw: float
    predicted: float
    lower: float
    upper: float

    @property
    def agrees(self) -> bool:
        """Whether the two differ by no more than their errors allow."""
        end = self.upper if self.measured > self.predicted else self.lower
        allowed = np.hypot(end - self.predicted, 1.96 * self.measured_se)
        return bool(abs(self.measured - self.predicted) <= allowed)


@dataclass(frozen=True, repr=False)
class Check:
    """`raw` is the measured loss of the raw values, over the `rows` that have both measurements."""

    scores: tuple[Score, ...]
    raw: float
    rows: int
    thinned: bool

    def __repr__(self) -> str:
        basis = "against the second measurement"
        if self.thinned:
            basis = f"by thinning: fitted on {1 - HELD_BACK:.0%} of each row's information"
        table = {
            "method": [s.method for s in self.scores],
            "measured loss": [
                f"{s.measured:.4g} ± {1.96 * s.measured_se:.3g}" for s in self.scores
            ],
            "over raw": [f"{s.over_raw:.3f}" for s in self.scores],
            "predicted (95% range)": [
                f"{s.predicted:.4g} ({s.lower:.4g} to {s.upper:.4g})" for s in self.scores
            ],
            "agree": ["yes" if s.agrees else "no" for s in self.scores],
        }
        heading = f"{self.rows:,} rows scored {basis}.\nThe raw values' loss is {self.raw:.4g}."
        return f"{heading}\n\n{text_table(table)}"


def check(
    x: Any,
    se: Any = None,
    second: Any = None,
    second_se: Any = None,
    *,
    data: Any = None,
    methods: Sequence[Any] = METHODS,
    rng: Any = 0,
    **options: Any,
) -> Check:
    """Score `methods` against an independent `second` measurement, or by thinning without one.

    `second_se` defaults to se; pass 0 if `second` is the truth. `options` are those of `shrink`.
    """
    inputs = Inputs(data)
    given = shrink(x, se, data=data, method="normal", **options).columns
    inputs.numbers("x", x)
    if second is not None:
        other = Columns(
            inputs.numbers("second", second),
            inputs.numbers("second_se", given.se if second_se is None else second_se),
        )
        other.check({"x": inputs.names["second"], "se": inputs.names["second_se"]})
        options |= {"weights": given.loss_weights(given.usable & ~other.missing)}
        return _score(
            methods,
            [(lambda m: shrink(x, se, data=data, method=m, **options), other.x, other.se**2)],
            False,
        )
    if options.get("cov") is not None:
        raise InputError("Thinning needs independent errors. With cov, pass a second measurement.")
    options = {k: v for k, v in options.items() if k not in ("variance", "ci", "df")}
    options |= {"weights": given.loss_weights(given.usable)}
    ratio, generator = np.sqrt(HELD_BACK / (1 - HELD_BACK)), own_stream(rng)

    def split() -> _Split:
        noise = np.where(given.usable, given.se, 0) * generator.standard_normal(len(given))
        kept = given.x + ratio * noise, given.se / np.sqrt(1 - HELD_BACK)
        held = given.x - noise / ratio, given.se**2 / HELD_BACK
        return lambda m: shrink(*kept, data=data, method=m, **options), *held

    return _score(methods, (split() for _ in range(_repeats(len(given)))), True)


def check_rates(
    successes: Any,
    trials: Any,
    second_successes: Any = None,
    second_trials: Any = None,
    *,
    data: Any = None,
    methods: Sequence[Any] = ("auto",),
    rng: Any = 0,
    **options: Any,
) -> Check:
    """`check` for counts, on the rate scale. Thinning holds back a fifth of each row's trials."""
    inputs, generator = Inputs(data), own_stream(rng)
    k, n = checked_counts(inputs, successes, trials)
    weights = inputs.optional("weights", options.pop("weights", None))

    def split(k: Floats, n: Floats, later_k: Any, later_n: Any) -> _Split:
        scored = (n > 0) & (later_n > 1)
        rate = later_k / np.maximum(later_n, 1)
        extra = options | {"weights": scored * (1 if weights is None else weights)}
        noise = rate * (1 - rate) / np.maximum(later_n - 1, 1)
        return lambda m: shrink_rates(k, n, data=data, method=m, **extra), rate, noise

    def thinned() -> _Split:
        held_k, held_failures = (generator.binomial(c.astype(int), HELD_BACK) for c in (k, n - k))
        return split(k - held_k, n - held_k - held_failures, held_k, held_k + held_failures)

    if second_successes is None and second_trials is None:
        return _score(methods, (thinned() for _ in range(_repeats(len(k)))), True)
    if second_successes is None or second_trials is None:
        raise InputError("A second measurement of rates needs both its successes and its trials.")
    later = checked_counts(inputs, second_successes, second_trials, "second_")
    return _score(methods, [split(k, n, *later)], False)


def check_means(
    values: Any, units: Any, *, methods: Sequence[Any] = METHODS, rng: Any = 0, **options: Any
) -> Check:
    """`check` by thinning, for the means that `shrink_means` would shrink."""
    fit = shrink_means(values, units, **options)
    unit, given = fit.columns, fit.covariates

    def column(values: Floats | Labels) -> np.ndarray:
        if not isinstance(values, Labels):
            return values
        return np.array([*values.names, None], dtype=object)[values.codes]

    covariates = {name: column(values) for name, values in given.columns.items()}
    kept = {"size": unit.size, "weights": unit.weights, "center": options.get("center")}
    groups = given.groups and column(given.groups)
    return check(
        unit.x, unit.se, methods=methods, rng=rng, covariates=covariates, groups=groups, **kept
    )


def _repeats(rows: int) -> int:
    return int(np.clip(50_000 // rows, 1, 20))


def _score(methods: Sequence[Any], splits: Iterable[_Split], thinned: bool) -> Check:
    figures: list[Any] = []
    raws, names = [], []
    for fit_with, second, noise in splits:
        for method in methods:
            fit = fit_with(method)
            assert fit.columns.weights is not None
            rows = np.flatnonzero(fit.columns.weights)
            if not len(rows):
                raise InputError("No row has both measurements, so there is nothing to score.")
            w, held, variance = fit.columns.weights[rows], second[rows], noise[rows]
            measured, raw = (
                w @ ((v[rows] - held) ** 2 - variance) for v in (fit.estimate, fit.columns.x)
            )
            se = np.sqrt(w**2 @ (2 * variance**2 + 4 * variance * fit.sd[rows] ** 2))
            figures.append([measured, se, fit.loss.estimate, *fit.loss.interval()])
            names.append(fit.summary.method)
        raws.append(raw)
    means = np.reshape(figures, (len(raws), len(methods), -1)).mean(axis=0)
    # Repeated thinning averages away its own noise, but not the noise that the table came with.
    means[:, 1] *= np.sqrt(HELD_BACK**2 + (1 - HELD_BACK**2) / len(raws))
    mean_raw = float(np.mean(raws))
    scores = (
        Score(name, measured, se, measured / mean_raw, *predicted)
        for name, (measured, se, *predicted) in zip(names, means.tolist(), strict=False)
    )
    return Check(tuple(scores), mean_raw, len(rows), thinned)
