"""Effects and their errors from two arms: means with variances and counts, or events and counts.

The formulas are those of metafor's escalc, with the delta method for lifts.
"""

import re
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from shrinkwise.core.arrays import Floats, Indices, Mask
from shrinkwise.core.errors import InputError, cannot_stream
from shrinkwise.core.variances import VariancePrior
from shrinkwise.rows.arm_survey import (
    SPARSE_CELL,
    ArmSurvey,
    CellSums,
    fewest_expected,
    has_empty_cell,
)
from shrinkwise.rows.columns import refuse_rows
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.labels import Labels

MEASURES = {
    "difference": "treated minus control",
    "lift": "treated over control, minus 1",
    "ratio": "treated over control",
    "odds-ratio": "the treated arm's odds over the control's",
}
RATIO_MEASURES = "ratio", "odds-ratio"
SD_NAME = re.compile(r"(?i)(?<![a-z])(sd\d?i?|std|stdev|stddev|deviation)(?![a-z])")
UNMISTAKABLE_EVENTS = 100  # Two controls of fewer events may have the same counts by chance.
FEW_VALUES = 30  # With fewer, an arm's variance is itself uncertain.


class Arm(NamedTuple):
    """`variance` is that of the mean."""

    mean: Floats
    variance: Floats
    n: Floats


class Compared(NamedTuple):
    """Each row's effect, in logs for a ratio. Rows of one `control` share `common` of their se."""

    x: Floats
    se: Floats
    df: Floats | None
    common: Floats
    control: Indices

    @classmethod
    def of(cls, measure: str, one: Arm, other: Arm, control: Indices) -> "Compared":
        x, by_one, by_other = _effect(measure, one.mean, other.mean)
        own, common = by_one**2 * one.variance, by_other**2 * other.variance
        welch = (own + common) ** 2 / (own**2 / (one.n - 1) + common**2 / (other.n - 1))
        df = np.maximum(np.nan_to_num(welch, nan=np.inf), 1)
        return cls(x, np.sqrt(own + common), df, -by_other * np.sqrt(other.variance), control)

    def covariance(self) -> Floats:
        common = np.nan_to_num(self.common)
        matrix = np.equal.outer(self.control, self.control) * np.outer(common, common)
        np.fill_diagonal(matrix, np.nan_to_num(self.se, nan=1.0) ** 2)
        return matrix

    @property
    def sharing(self) -> int:
        return int(np.sum(np.bincount(self.control)[self.control] > 1))


class Arms(NamedTuple):
    """Both arms as they were read: as `Arm`s, or as pairs (events, n).

    The control's `figures` show which control it is, in the rows where they are `telling`.
    """

    one: Any
    other: Any
    figures: Floats
    telling: Mask
    survey: ArmSurvey


def read_arms(inputs: Inputs, given: dict[str, Any]) -> Arms:
    """`given` holds the keywords of `shrink`."""
    measure, roles = given.get("measure") or "difference", ("treated", "control")
    if measure not in MEASURES:
        raise InputError(f"There is no measure {measure!r}. Choose from {', '.join(MEASURES)}.")
    sizes = {len(given[k]) if isinstance(given.get(k), list | tuple) else 0 for k in roles}
    if sizes not in ({2}, {3}):
        raise InputError(
            "`treated` and `control` must each be three columns (mean, variance, n), or each two "
            "(events, n)."
        )
    said = [f"Each effect is {MEASURES[measure]}."]
    with np.errstate(divide="ignore", invalid="ignore"):
        if sizes == {2}:
            (a, n1), (c, n2) = (_counts(inputs, role, given[role]) for role in roles)
            survey = ArmSurvey(measure, tuple(said), cells=CellSums.of(a, n1, c, n2))
            telling = np.minimum(c, n2 - c) >= UNMISTAKABLE_EVENTS
            return Arms((a, n1), (c, n2), np.array([c, n2]), telling, survey)
        if measure == "odds-ratio":
            raise InputError("An odds ratio needs each arm's events and n. For means, use ratio.")
        one, other = (
            _from_means(inputs, k, given[k], given.get("spread"), measure, said) for k in roles
        )
    survey = ArmSurvey(measure, tuple(said), bool((np.fmin(one.n, other.n) < FEW_VALUES).any()))
    return Arms(one, other, np.array(other), other.variance > 0, survey)


def survey_arms(given: dict[str, Any], frame: Any = None) -> ArmSurvey:
    """Of a batch of a stream."""
    arms, control_id = read_arms(inputs := Inputs(frame), given), given.get("control_id")
    known = ~np.isnan(arms.figures).any(axis=0)
    if control_id is False:
        return arms.survey
    if control_id is None:
        keys = pl.DataFrame(
            [pl.Series(f"{k}", v[known & arms.telling]) for k, v in enumerate(arms.figures)]
        )
    else:
        labels = inputs.labels("control_id", control_id)
        keys = pl.Series(labels.names).gather(labels.codes[known & (labels.codes >= 0)]).to_frame()
    return arms.survey.with_controls(keys.hash_rows().to_numpy()) if len(keys) else arms.survey


def independent(survey: ArmSurvey) -> ArmSurvey:
    """As each batch of a stream is then read with it."""
    if survey.shared:
        raise cannot_stream(
            "Allowing for rows that share their control",
            "Read the rows into memory, or give `control_id=False` to treat them as independent.",
        )
    return replace(survey, controls=survey.controls[:0])


def compare_arms(inputs: Inputs, given: dict[str, Any]) -> Compared:
    """A batch of a stream is `given` the whole table's `survey`."""
    one, other, figures, telling, survey = read_arms(inputs, given)
    survey, named = given.get("survey", survey), "survey" not in given and given.get("control_id")
    inputs.said += survey.said
    inputs.lifts, inputs.noise_error = survey.lifts, survey.noise_error
    shared = _controls(inputs, named, figures, telling)
    with np.errstate(divide="ignore", invalid="ignore"):
        if survey.cells is None:
            return _of_means(inputs, one, other, survey, shared)
        return _of_counts(inputs, (*one, *other), survey, shared)._replace(df=None)


def _of_means(inputs: Inputs, one: Arm, other: Arm, survey: ArmSurvey, shared: Indices) -> Compared:
    effects = Compared.of(measure := survey.measure, one, other, shared)
    inputs.derived = np.array([effects.x, effects.se])
    if not survey.small:
        return effects._replace(df=None)
    if not effects.sharing:
        return effects
    # A covariance is taken as known, so the variances in it must be the best that can be had.
    once = np.unique(shared, return_index=True)[1]
    n, variance = (
        np.append(a, b[once]) for a, b in ((one.n, other.n), (one.variance, other.variance))
    )
    prior = VariancePrior.of(variance * n, n - 1)
    inputs.noise_error = 2 * np.sqrt(2 / np.nansum(n - 1))

    def moderated(arm: Arm) -> Arm:
        df = np.maximum(arm.n - 1 + prior.df, 3)
        return arm._replace(
            variance=prior.moderate(arm.variance * arm.n, arm.n - 1) * df / (df - 2) / arm.n
        )

    return Compared.of(measure, moderated(one), moderated(other), shared)._replace(df=None)


def _of_counts(inputs: Inputs, counts: Any, survey: ArmSurvey, shared: Indices) -> Compared:
    (a, n1, c, n2), empty = counts, has_empty_cell(*counts)
    one, other = (_rate((k + empty / 2) / (n + empty), n + empty) for k, n in ((a, n1), (c, n2)))
    effects = Compared.of(survey.measure, one, other, shared)
    inputs.derived = np.array([effects.x, effects.se])
    if not (survey.cells and survey.steadies):
        return effects
    steady = _one_step(survey.measure, counts, survey.cells.odds_ratio, shared)
    sparse = fewest_expected(*counts) < SPARSE_CELL
    x, se, common = np.where(
        sparse, *([each.x, each.se, each.common] for each in (steady, effects))
    )
    return Compared(x, se, None, common, shared)


def _rate(rate: Floats, n: Floats) -> Arm:
    return Arm(rate, rate * (1 - rate) / n, n)


def _one_step(measure: str, counts: Any, odds: float, shared: Indices) -> Compared:
    """Peto's estimate, about the pooled odds ratio. Its se needs only the margins."""
    a, n1, c, n2 = counts
    events = np.where((a + c > 0) & (a + c < n1 + n2), a + c, np.nan)
    slope = n1 * odds + n2 - events * (odds - 1)
    other = 2 * events / (slope + np.sqrt(slope**2 + 4 * n2 * (odds - 1) * events))
    one = (events - n2 * other) / n1
    x, by_one, by_other = _effect(measure, one, other)
    step = by_one * (a / n1 - one) + by_other * (c / n2 - other)
    return Compared.of(measure, _rate(one, n1), _rate(other, n2), shared)._replace(x=x + step)


def _effect(measure: str, one: Floats, other: Floats) -> tuple[Floats, Any, Any]:
    """With its derivatives in the two means."""
    if measure == "difference":
        return one - other, 1.0, -1.0
    if measure == "lift":
        return one / other - 1, 1 / other, -one / other**2
    if measure == "ratio":
        return np.log(one / other), 1 / one, -1 / other
    odds_ratio = one * (1 - other) / (other * (1 - one))
    return np.log(odds_ratio), 1 / (one * (1 - one)), -1 / (other * (1 - other))


def _size(inputs: Inputs, role: str, given: Any) -> Floats:
    n = inputs.numbers(f"{role} n", given)
    refuse_rows((n < 0) | np.isinf(n), n, inputs.names[f"{role} n"], "is no count", "Correct it.")
    return np.where(n > 0, n, np.nan)


def _counts(inputs: Inputs, role: str, arm: Any) -> tuple[Floats, Floats]:
    events, n = inputs.numbers(f"{role} events", arm[0]), _size(inputs, role, arm[1])
    name, limit = inputs.names[f"{role} events"], inputs.names[f"{role} n"]
    bad = (events < 0) | (events > n) | (events % 1 > 0)
    refuse_rows(bad, events, name, f"is not a count from 0 to {limit!r}", "Check both columns.")
    return events, n


def _from_means(
    inputs: Inputs, role: str, arm: Any, spread: str | None, measure: str, said: list[str]
) -> Arm:
    if spread not in (None, "variance", "sd"):
        raise InputError(f"`spread` must be 'variance' or 'sd', not {spread!r}.")
    mean, given = inputs.numbers(f"{role} mean", arm[0]), inputs.numbers(f"{role} spread", arm[1])
    n, name = _size(inputs, role, arm[2]), inputs.names[f"{role} spread"]
    refuse_rows(given < 0, given, name, "is negative", "Variances and sds are ≥ 0.")
    if measure == "ratio" or (measure, role) == ("lift", "control"):
        remedy = f"A {measure} needs means above 0; use the measure difference."
        refuse_rows(mean <= 0, mean, inputs.names[f"{role} mean"], "is not above 0", remedy)
    is_sd = spread == "sd" if spread else bool(SD_NAME.search(name))
    if spread is None:
        said.append(f"Took {name!r} for the {'sd' if is_sd else 'variance'} of one value.")
    return Arm(mean, (given**2 if is_sd else given) / n, n)


def _controls(inputs: Inputs, control_id: Any, figures: Floats, telling: Mask) -> Indices:
    """A code for each row's control. Unless they are named, equal `telling` figures show one."""
    rows = np.arange(figures.shape[1])
    known = ~np.isnan(figures).any(axis=0)
    if control_id is False:
        return rows
    alike = np.unique(np.nan_to_num(figures), axis=1, return_inverse=True)[1].ravel()
    if control_id is None:
        return np.where(known & telling, alike, len(rows) + rows)
    labels = inputs.labels("control_id", control_id)
    codes = Labels(labels.levels, np.where(known, labels.codes, -1)).with_blanks_apart()
    usual = np.zeros(codes.max() + 1, dtype=int)
    usual[codes[::-1]] = alike[::-1]
    refuse_rows(
        alike != usual[codes],
        labels.levels[labels.codes] if len(labels.levels) else codes,
        inputs.names["control_id"],
        "names a control that had other figures before",
        "Give each control a label of its own.",
    )
    return codes
