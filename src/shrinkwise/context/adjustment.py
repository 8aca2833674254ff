"""Covariates of single observations, which are taken out before each unit's mean is formed."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from shrinkwise.context.design import Design
from shrinkwise.context.growth import Target, fit_linear
from shrinkwise.context.structure import Coded, Structure
from shrinkwise.context.working import Independent
from shrinkwise.core.arrays import Floats, Indices, Mask, column_dots, sums_by
from shrinkwise.core.errors import InputError
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.covariates import Covariates
from shrinkwise.rows.labels import Labels
from shrinkwise.rows.observations import UNITS
from shrinkwise.rows.sampling import WIDE_BLOCK, Register, Roll, sample_of
from shrinkwise.rows.source import Rows

UNIT = "(unit)"


@dataclass(frozen=True)
class Adjustment:
    """To the average covariates of the observations that were fitted.

    `variance` is that of one observation about its unit's mean, once it is adjusted. The slopes'
    `errors` and their `freedom` are not saved.
    """

    design: Design
    slopes: Floats
    variance: float
    errors: Floats = field(default_factory=lambda: np.empty(0))
    freedom: float = np.inf

    @property
    def covariates(self) -> list[str]:
        return list(
            dict.fromkeys([*(f.covariate for f in self.design.features), *self.design.levels])
        )

    @property
    def coefficients(self) -> dict[str, float]:
        return self._named(self.slopes)

    @property
    def standard_errors(self) -> dict[str, float]:
        return self._named(self.errors)

    def _named(self, values: Floats) -> dict[str, float]:
        pairs = zip(self.design.features, values, strict=True)
        return {feature.name: float(value / feature.scale) for feature, value in pairs}

    def of(self, covariates: Covariates, rows: int) -> Floats:
        """What to subtract from each observation."""
        return self.slopes @ self.design.matrix(covariates, rows)[1:]


class Within(NamedTuple):
    """With the variance that the slopes' error adds to each unit's mean, and the blank rows."""

    adjustment: Adjustment
    added: Floats
    blank: int


def within_units(rows: Rows, sample: Columns, units: int) -> Within:
    """From the differences within units alone, so that good units that get easy cases bias nothing.

    The rows' context holds the covariates that vary, and the units as its one grouping. The
    `sample` settles only how the covariates become columns.
    """
    design = Design.of(sample.context, ~np.isnan(sample.x), intercept=True)
    step = WIDE_BLOCK // (1 + len(design.features) // 16)
    blank, counts, *sums = rows.total(partial(_unit_sums, design, units), step)
    means = np.array(sums) / np.maximum(counts, 1)
    products = rows.total(partial(_products, design, means), step)
    inverse = np.linalg.pinv(gram := products[1:, 1:], 1e-10, hermitian=True)
    slopes = inverse @ products[0, 1:]
    df = round(counts.sum() - np.count_nonzero(counts) - np.sum(inverse * gram))
    if df < 1:
        raise InputError(
            f"The units have too few observations to adjust for {list(sample.context.columns)}. "
            "Leave those out, or give one value a unit."
        )
    variance = max(float(products[0, 0] - slopes @ products[0, 1:]), 0) / df
    average = means[1:] @ counts / counts.sum()  # A sample's is not quite the table's.
    features = tuple(
        replace(each, origin=each.origin + shift * each.scale)
        for each, shift in zip(design.features, average.tolist(), strict=True)
    )
    errors, apart = np.sqrt(variance * inverse.diagonal()), means[1:] - average[:, None]
    adjustment = Adjustment(replace(design, features=features), slopes, variance, errors, df)
    return Within(adjustment, variance * column_dots(apart, inverse @ apart), int(blank.sum()))


def _seen(design: Design, columns: Columns) -> tuple[Floats, Indices, Mask]:
    """The values above their covariates, and their units."""
    seen, table = ~np.isnan(columns.x), design.matrix(columns.context, len(columns))
    table[0] = columns.x
    return table[:, seen], columns.context.groups.codes[seen], seen


def _unit_sums(design: Design, units: int, columns: Columns) -> Floats:
    table, codes, seen = _seen(design, columns)
    blank = 1.0 * columns.context.blank_columns(len(seen))[seen]
    return np.array([sums_by(codes, row, units) for row in (blank, np.ones(len(codes)), *table)])


def _products(design: Design, means: Floats, columns: Columns) -> Floats:
    table, codes, _ = _seen(design, columns)
    table -= means[:, codes]
    return table @ table.T


def adjusted_stream(
    rows: Rows, units: Labels, varying: list[str], saved: Adjustment | None
) -> tuple[Rows, Within]:
    """The observations with these covariates taken out, by slopes that are `saved` or fitted."""
    alone = rows.mapped(partial(_only, varying, None))
    if saved:
        found = Within(saved, np.zeros(1), alone.total(_blanks))
    else:
        sample = sample_of(alone, alone.total(Roll.of, WIDE_BLOCK))
        coded = rows.mapped(partial(_only, varying, Register.of({UNITS: units.names})))
        found = within_units(coded, sample, len(units.levels))
    return rows.mapped(partial(_less, found.adjustment, varying)), found


def _only(names: list[str], units: Register | None, columns: Columns) -> Columns:
    given = columns.context
    groupings = {UNITS: units.recoded(UNITS, given.groupings[UNITS])} if units else {}
    return replace(columns, context=Covariates({k: given.columns[k] for k in names}, groupings))


def _blanks(columns: Columns) -> int:
    return int(np.sum(columns.context.blank_columns(len(columns)) & ~np.isnan(columns.x)))


def _less(adjustment: Adjustment, names: list[str], columns: Columns) -> Columns:
    others = {k: v for k, v in columns.context.columns.items() if k not in names}
    x = columns.x - adjustment.of(columns.context, len(columns))
    return replace(columns, x=x, context=replace(columns.context, columns=others))


def by_mixed_model(
    values: Floats, units: Labels, given: Covariates, varying: list[str]
) -> tuple[Adjustment, Floats]:
    """By REML on the observations, as lme4 does. With the variances of the units, then the rest."""
    seen: Mask = ~np.isnan(values)
    unit = float(values[seen].std())
    x = np.where(seen, (values - values[seen].mean()) / unit, 0)
    covariates = replace(given, groupings=given.groupings | {UNIT: units})
    design = Design.of(covariates, seen, intercept=True)
    coded = Coded(Structure.of(design, covariates, seen, flexible=False), covariates, len(x))
    noise = np.where(seen, 1e-12, np.inf)
    at = fit_linear(Target(lambda _: (x, noise), seen), coded).working
    own = np.array([feature.covariate in varying for feature in design.features], dtype=bool)
    features = tuple(f for f, keep in zip(design.features, own, strict=True) if keep)
    levels = {name: each for name, each in design.levels.items() if name in varying}
    spreads, place = unit**2 * at.spreads, len(covariates.groupings)
    assert isinstance(at, Independent)
    slopes, errors = unit * np.array([at.coefficients, np.linalg.norm(at.solved.root, axis=0)])
    freedom = max(seen.sum() - len(units.levels) - own.sum(), 1)
    adjustment = Adjustment(
        Design(features, levels, True), slopes[1:][own], float(spreads[0]), errors[1:][own], freedom
    )
    return adjustment, np.append(spreads[place], np.delete(spreads, [0, place]))
