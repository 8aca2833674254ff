"""Shrink with covariates, groups or correlated errors: a working model, then any method."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shrinkwise.arrays import Floats, Indices, Mask, column_dots
from shrinkwise.distribution import Law
from shrinkwise.fitting import fit_model, reuse_model
from shrinkwise.loss.table import LossSums
from shrinkwise.methods import Normal
from shrinkwise.methods.base import Method, Prior
from shrinkwise.methods.linear import LinearRule
from shrinkwise.methods.structure import reml
from shrinkwise.methods.structure.centers import Centers, fingerprint
from shrinkwise.methods.structure.working import Cavity, Correlated, Independent, Layout, Working
from shrinkwise.model import Model, Scored
from shrinkwise.posterior import Jacobian, Posterior
from shrinkwise.posteriors import Posteriors, Shared
from shrinkwise.rows.block import Units
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.design import Covariates, Design
from shrinkwise.rows.sample import Census
from shrinkwise.rows.source import MemoryRows

FOLLOWED_ROWS = 2000  # Beyond this, the spreads' own part of SURE is under 0.2% of the raw loss.
NUDGE = 0.01  # Of a spread's standard error: the step by which the estimates' slope is found.


@dataclass(frozen=True)
class Structured(Posteriors):
    """`inner` is the model of the cavity residuals. All but `columns` is in `units`."""

    columns: Columns
    units: Units
    cavity: Cavity
    inner: Model
    common: Shared
    covariance: Floats | None = None  # With correlated errors, that of θ under the working model.

    @cached_property
    def _covariance_root(self) -> Floats:
        assert self.covariance is not None
        variances, directions = np.linalg.eigh(self.covariance)
        return (directions * np.sqrt(np.maximum(variances, 0))).T

    @cached_property
    def residuals(self) -> Columns:
        return _residual_columns(self.columns, self.cavity)

    @cached_property
    def _inner_posterior(self) -> Posterior:
        return self.inner.posterior(self.residuals)

    @property
    def standard_estimate(self) -> Floats:
        inner = self.inner.estimate(self.residuals, self._inner_posterior.shift)
        return self.cavity.base + self.cavity.gain * inner

    def law(self, rows: Indices) -> Law:
        base, gain, rest = (
            part[rows] for part in (self.cavity.base, self.cavity.gain, self.cavity.rest)
        )
        law = self.inner.law(self.residuals.take(rows)).transformed(base, gain, rest)
        columns = self.columns.take(rows)
        return law.transformed(self.units.origin, self.units.unit).fixed(columns.exact, columns.x)

    def groups(self, rows: Indices) -> Indices | None:
        return self.common.groups[rows] if self.common.loading.any() else None

    def loading(self, rows: Indices) -> Floats:
        return self.units.unit * ~self.columns.exact[rows] * self.common.loading[rows]

    def shared(self, rows: Indices) -> Shared:
        scale = self.units.unit * ~self.columns.exact[rows]
        if self.covariance is not None:
            return Shared.of_factor(scale * self._covariance_root[:, rows])
        inner = self.cavity.gain[rows] * self.inner.factor(self.residuals.take(rows))
        factor = np.vstack([inner, self.common.factor[:, rows]])
        return Shared(scale * factor, self.loading(rows), self.common.groups[rows])

    def score(self, stiffness: Floats | None, working: Working | None) -> Scored:
        """`stiffness` is the diagonal of JΣ; without it, all that was fitted is held fixed."""
        inner, gain, columns = self._inner_posterior, self.cavity.gain, self.columns
        block = Model(self.inner.rule, self.units, 0.0).standardise(columns)
        known = columns.usable
        if stiffness is None:
            stiffness = self.cavity.rest + gain**2 * inner.jacobian.diagonal
        variance = np.nan_to_num(self.cavity.rest + gain**2 * inner.variance)
        # The coefficients' share of each row's variance moves from its own part to the factor.
        shared = column_dots(self.common.factor, self.common.factor)
        common = self.common.factor * np.sqrt(variance / np.maximum(shared, variance + 1e-300))
        variance = np.maximum(variance - shared, 0)
        kurtosis = gain**4 * (inner.square_variance - 2 * inner.variance**2)
        noise = np.where(known, block.variance * inner.noise / self.cavity.noise, 1)
        estimate = self.standard_estimate
        posterior = Posterior(
            np.where(known, estimate - block.x, 0),
            variance,
            np.maximum(2 * variance**2 + kurtosis, 0),
            np.vstack([gain * inner.factor, common]),
            inner.slope * np.mean(gain[known] ** 2),
            noise,
            Jacobian.of_diagonal(np.where(known, stiffness, 0)),
        )
        sums = LossSums.of(block, posterior)
        if isinstance(working, Correlated):
            sums = sums.with_matrices(
                posterior.shift, working.cov, working.covariance, block.weight
            )
        else:
            sums = sums.with_groups(self.common.loading, self.common.groups, block.weight)
        sd = self.units.unit * np.sqrt(variance + posterior.fit_variance) * ~columns.exact
        estimate = np.where(columns.exact, columns.x, self.units.restore(estimate))
        return Scored(estimate, np.where(np.isnan(estimate), np.nan, sd), sums)

    def stiffness(self, working: Working) -> Floats:
        """The diagonal of JΣ with the spreads held fixed."""
        jacobian, known = self._inner_posterior.jacobian, self.columns.usable
        noise = np.where(known, self.cavity.noise, np.inf)
        by_base, by_residual = working.responses()
        low_rank: Floats = jacobian.right / noise
        low_rank = (
            working.pull_back(low_rank) if len(noise) <= FOLLOWED_ROWS else low_rank * by_residual
        )
        own = jacobian.diagonal / noise * by_residual + column_dots(jacobian.left, low_rank)
        return by_base + self.cavity.gain * own


def _residual_columns(columns: Columns, cavity: Cavity) -> Columns:
    residual = np.where(columns.usable, cavity.residual, np.nan)
    return replace(columns, x=residual, se=np.sqrt(cavity.noise))


@dataclass(frozen=True)
class StructuredModel:
    """What serves new rows. `robust` says whether gross outliers were kept from the centres."""

    centers: Centers
    units: Units
    spread: float
    robust: bool
    inner: Model

    def apply(self, columns: Columns, covariates: Covariates) -> Structured:
        x, variance = _standard(columns, self.units)
        if fingerprint(columns.x, columns.se) == self.centers.table:
            used = _steering_rows(columns, self.units, self.robust)
            center, error = self.centers.predict_fitted(
                covariates, x, used / (self.spread + variance)
            )
        else:
            center, error = self.centers.predict(covariates, len(x))
        cavity = Cavity.about(center, error, x, variance)
        rows = MemoryRows(_residual_columns(columns, cavity))
        inner = reuse_model(self.inner, rows, rows.total(Census.of))
        return Structured(
            columns, self.units, cavity, inner, Shared.of_factor(np.empty((0, len(x))))
        )


@dataclass(frozen=True)
class StructuredFit:
    posteriors: Structured
    scored: Scored
    prior: Prior
    log_likelihood: float
    notes: list[str]
    design: Design
    stored: StructuredModel | None


def fit_structured(
    columns: Columns,
    census: Census,
    covariates: Covariates,
    cov: Floats | None,
    method: Method,
    center: float | None,
) -> StructuredFit:
    origin = float(np.median(columns.x[columns.usable])) if center is None else center
    units = Units(origin, census.units().unit)
    used = _steering_rows(columns, units, robust=method.uses_size)
    design = Design.of(covariates, used, intercept=center is None)
    groups = None if covariates.groups is None else covariates.groups.with_blanks_apart()
    if cov is not None:
        cov = np.where(np.outer(columns.usable, columns.usable), cov, 0) / units.unit**2
    layout = Layout(
        *_standard(columns, units), used, design.matrix(covariates, len(used)), groups, cov
    )
    working = reml.fit_spreads(layout)
    errors = reml.average_information(working).diagonal() ** -0.5

    def through(working: Working) -> tuple[Structured, list[str]]:
        cavity = working.cavity()
        if isinstance(method, Normal):
            rule = LinearRule.about_zero(float(working.spreads[0]), float(errors[0]))
            inner, notes = Model(rule, Units(0.0, 1.0), 0.0), list[str]()
        else:
            rows = MemoryRows(_residual_columns(columns, cavity))
            inner, notes = fit_model(rows, rows.total(Census.of), method, center and 0.0)
        covariance = working.covariance if isinstance(working, Correlated) else None
        return Structured(columns, units, cavity, inner, _common(working), covariance), notes

    fitted, notes = through(working)
    stiffness = fitted.stiffness(working)
    if len(used) <= FOLLOWED_ROWS:
        for move, by_x in zip(
            np.diag(NUDGE * errors), reml.spreads_by_x(working, errors), strict=True
        ):
            if by_x.any():
                nudged = through(reml.working_model(layout, working.spreads + move))[0]
                slope = (nudged.standard_estimate - fitted.standard_estimate) / move.sum()
                stiffness += slope * by_x
    stored = None
    if isinstance(working, Independent):
        centers = Centers.of(working, design, covariates, fingerprint(columns.x, columns.se))
        stored = StructuredModel(centers, units, working.spreads[0], method.uses_size, fitted.inner)
    log_likelihood = working.log_likelihood - used.sum() * np.log(units.unit)
    prior = _prior(working, design, fitted, covariates)
    scored = fitted.score(stiffness, working)
    return StructuredFit(fitted, scored, prior, float(log_likelihood), notes, design, stored)


def _standard(columns: Columns, units: Units) -> tuple[Floats, Floats]:
    x = np.where(columns.usable, (columns.x - units.origin) / units.unit, 0)
    return x, np.where(columns.usable, (columns.se / units.unit) ** 2, np.inf)


def _steering_rows(columns: Columns, units: Units, robust: bool) -> Mask:
    used = columns.usable.copy()
    if robust:
        x, variance = _standard(columns, units)
        used[columns.usable] = reml.ordinary_rows(x[used], variance[used])
    return used


def _common(working: Working) -> Shared:
    """What the rows' errors share through their centres."""
    layout = working.layout
    if not isinstance(working, Independent):
        return Shared.of_factor(np.empty((0, len(layout.x))))
    pooling = 1 / (1 + working.spreads[0] / layout.variance)
    groups = np.zeros(len(pooling), dtype=np.intp) if layout.groups is None else layout.groups
    return Shared(pooling * working.center_factor, pooling * working.group_loading, groups)


def _prior(working: Working, design: Design, fitted: Structured, covariates: Covariates) -> Prior:
    units, inner = fitted.units, fitted.inner.prior
    coefficients = design.coefficients(working.coefficients, units.origin, units.unit)
    mean = units.origin + units.unit * (working.coefficients[0] if design.intercept else 0)
    sd = units.unit * (np.sqrt(working.spreads[0]) if inner is None else inner.sd)
    group_sd = None if covariates.groups is None else units.unit * working.spreads[1] ** 0.5
    words = describe_centers(coefficients, group_sd, covariates, f"One centre, {mean:.6g}.")
    about = f"The true values seem to spread about it with sd {sd:.3g}."
    return Prior(
        float(mean), float(sd), f"{words} {about}", coefficients, group_sd and float(group_sd)
    )


def describe_centers(
    coefficients: dict[str, float], group_sd: float | None, covariates: Covariates, plain: str
) -> str:
    words = []
    if len(coefficients) > 1:
        terms = [f"{name} {value:.6g}" for name, value in coefficients.items()]
        more = f" and {len(terms) - 8} more" if len(terms) > 8 else ""
        words.append(f"A centre from the covariates: {', '.join(terms[:8])}{more}.")
    if covariates.groups is not None:
        count = len(covariates.groups.levels)
        words.append(f"A centre for each of {count:,} groups; those spread with sd {group_sd:.3g}.")
    return " ".join(words) or plain
