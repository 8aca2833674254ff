"""Fit the context of a table, for any likelihood."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shrinkwise.context import reml
from shrinkwise.context.centers import Centers, Prediction
from shrinkwise.context.design import Design
from shrinkwise.context.outliers import explained_rows, ordinary_rows
from shrinkwise.context.working import Correlated, Independent, Working, WorkingRows, standard
from shrinkwise.core.arrays import Floats, Mask
from shrinkwise.likelihoods.interface import Likelihood
from shrinkwise.rows.block import Units
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.covariates import Covariates

MOST_RELINEARISATIONS = 100
SETTLED = 1e-3  # The largest squared move of a centre, over its variance.


@dataclass(frozen=True)
class Context:
    """The working model of one table, in `units` of the link scale."""

    likelihood: Likelihood
    columns: Columns
    covariates: Covariates
    design: Design
    units: Units
    steadying: float
    working: Working

    @classmethod
    def of(
        cls,
        likelihood: Likelihood,
        columns: Columns,
        covariates: Covariates,
        cov: Floats | None,
        center: float | None,
        screened: bool,
    ) -> "Context":
        """If `screened`, gross outliers get a centre but do not steer it."""
        usable = columns.usable
        x, se = (part[usable] for part in likelihood.linearised(columns, None, 0.0))
        origin = float(np.median(x)) if center is None else center
        units = Units(origin, float(np.exp(np.log(se).mean())))
        if cov is not None:
            cov = np.where(np.outer(usable, usable), cov, 0) / units.unit**2
        groups = None if covariates.groups is None else covariates.groups.with_blanks_apart()
        design = Design.of(covariates, usable, intercept=center is None)

        def fitted(used: Mask, design: Design) -> "Context":
            matrix = design.matrix(covariates, len(used))
            rows = WorkingRows(0.0 * used, 0.0 * used, used, matrix, groups, cov)
            steadying = likelihood.steadying(columns, len(matrix))
            working = _settled(likelihood, columns, units, steadying, rows)
            return cls(likelihood, columns, covariates, design, units, steadying, working)

        used = ordinary_rows(likelihood, columns) if screened else usable
        if used.sum() in (usable.sum(), *range(len(design.features) + 3)):
            return fitted(usable, design)
        narrow = Design.of(covariates, used, design.intercept)
        if narrow.dropped != design.dropped or narrow.levels != design.levels:
            return fitted(usable, design)  # A covariate sets the far rows apart, and explains them.
        first = fitted(used, narrow)
        explained = usable & explained_rows(first.prediction.cavity, first.working.spreads[0])
        if (explained <= used).all():
            return first
        return fitted(used | explained, Design.of(covariates, used | explained, design.intercept))

    def at(self, spreads: Floats) -> "Context":
        return replace(self, working=reml.working_model(self.working.rows, spreads))

    @cached_property
    def spread_errors(self) -> Floats:
        return reml.average_information(self.working).diagonal() ** -0.5

    @cached_property
    def _centers(self) -> Centers:
        assert isinstance(self.working, Independent)
        return Centers.of(self.working, self.design, self.covariates, self.units, self.steadying)

    @property
    def centers(self) -> Centers | None:
        """None with correlated errors, which belong to their own rows."""
        if isinstance(self.working, Correlated):
            return None
        return replace(self._centers, own=self.prediction.keys)

    @cached_property
    def prediction(self) -> Prediction:
        if isinstance(self.working, Correlated):
            return Prediction(self.working.cavity, None)
        used = self.working.rows.used
        return self._centers.predict(self.likelihood, self.columns, self.covariates, used)

    @property
    def outliers(self) -> Mask:
        return self.columns.usable & ~self.working.rows.used

    @property
    def log_likelihood(self) -> float:
        """The normal model's, of every usable row: the outliers count as predicted by the rest."""
        far = self.prediction.cavity.take(self.outliers)
        variance = far.noise + self.working.spreads[0]
        rest = np.sum(np.log(2 * np.pi * variance) + far.residual**2 / variance) / 2
        units = self.columns.usable.sum() * np.log(self.units.unit)
        return float(self.working.log_likelihood - rest - units)

    @property
    def coefficients(self) -> dict[str, float]:
        origin = self.units.origin + self.likelihood.link_origin
        return self.design.coefficients(self.working.coefficients, origin, self.units.unit)

    @property
    def average_center(self) -> float:
        rows = self.working.rows
        return float(
            self.units.restore(self.working.coefficients @ rows.design[:, rows.used].mean(1))
        )

    @property
    def group_sd(self) -> float | None:
        spreads = self.working.spreads
        return self.units.unit * float(spreads[1]) ** 0.5 if len(spreads) > 1 else None


def _settled(
    likelihood: Likelihood, columns: Columns, units: Units, steadying: float, rows: WorkingRows
) -> Working:
    """Quasi-likelihood: the working model, fitted again at its own centres until they settle."""

    def tangent(center: Floats | None) -> WorkingRows:
        x, variance = standard(*likelihood.linearised(columns, center, steadying), usable, units)
        return replace(rows, x=x, variance=variance)

    usable = columns.usable
    if not likelihood.link_name:
        return reml.fit_spreads(tangent(None))
    center, spreads = np.full(len(usable), likelihood.overall_link), None
    for step in range(MOST_RELINEARISATIONS):
        working = reml.fit_spreads(tangent(center), spreads, SETTLED * max(1, len(usable) / 20_000))
        assert isinstance(working, Independent)
        move, spreads = units.restore(working.center) - center, working.spreads
        error = units.unit**2 * (working.center_variance + 1e-12)
        if np.max(move**2 / error, where=usable, initial=0) < SETTLED:
            break
        center = np.clip(center + np.clip(move, -1, 1) * (1 if step < 10 else 0.5), -25, 25)
    return working
