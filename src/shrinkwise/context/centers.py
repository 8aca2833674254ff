"""A fitted regression and group centres. They serve the rows that they came from, and new ones."""

from dataclasses import dataclass

import numpy as np

from shrinkwise.context.design import Design
from shrinkwise.context.own_rows import Keys, WholeTable, row_keys
from shrinkwise.context.working import Independent, leave_out, standard
from shrinkwise.core.arrays import Floats, Indices, Mask, column_dots
from shrinkwise.core.errors import InputError
from shrinkwise.core.posterior import Shared
from shrinkwise.likelihoods.interface import Cavity, Likelihood
from shrinkwise.rows.block import Units
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.covariates import Covariates

LEAST_LEVERAGE = 1e-5  # A row with less say in its own centre need not be remembered.


@dataclass(frozen=True)
class Prediction:
    """`shared` is what the rows' errors have in common through their centres, in the user's units.

    `keys` are those of the rows that steered their own centre.
    """

    cavity: Cavity
    shared: Shared | None
    keys: Keys | None = None


@dataclass(frozen=True)
class Centers:
    """In `units` of the link scale. Arrays by group end with an entry for a group that is new.

    RᵀR, for R the `root`, is the covariance of the coefficients. `spread` is the variance of the
    true values about their centres.
    """

    design: Design
    units: Units
    coefficients: Floats
    root: Floats
    spread: float
    steadying: float
    group_names: list[str] | None
    group_effects: Floats
    group_variances: Floats
    group_designs: Floats
    own: Keys | WholeTable | None = None

    @classmethod
    def of(
        cls, at: Independent, design: Design, covariates: Covariates, units: Units, steadying: float
    ) -> "Centers":
        columns, groups = at.rows.design, covariates.groups
        effects, variances = np.zeros(1), at.spreads[1:].sum(keepdims=True)
        designs = 0 * columns[:, :1]
        if groups is not None:
            named = slice(len(groups.levels))
            effects = np.append(at.group_means(at.x - at.coefficients @ columns)[named], effects)
            variances = np.append(at.group_variance[named], variances)
            designs = np.hstack([at.group_means(columns)[:, named], designs])
        fitted = at.coefficients, at.root, float(at.spreads[0]), steadying
        names = None if groups is None else groups.names
        return cls(design, units, *fitted, names, effects, variances, designs)

    def group_of(self, covariates: Covariates, rows: int) -> Indices:
        """Each row's place in the arrays by group: −1 if its group is blank or new."""
        if (self.group_names is None) != (covariates.groups is None):
            raise InputError(
                "The prior was fitted with groups. Pass them again."
                if covariates.groups is None
                else "The prior was fitted without groups. Leave them out, or fit it anew."
            )
        if self.group_names is None or covariates.groups is None:
            return np.full(rows, -1)
        return covariates.groups.recoded(self.group_names)

    def predict(
        self,
        likelihood: Likelihood,
        columns: Columns,
        covariates: Covariates,
        own: Mask | None = None,
    ) -> Prediction:
        """Each row's centre from all the other rows. The `own` rows are those that were fitted."""
        if unknown := [name for name in covariates.columns if not self.design.knows(name)]:
            raise InputError(
                f"The prior was fitted without {unknown[0]!r}. Leave it out, or fit the prior anew."
            )
        matrix = self.design.matrix(covariates, len(columns))
        group = self.group_of(covariates, len(columns))
        factor = self.root @ (matrix - self.group_designs[:, group])
        center = self.coefficients @ matrix + self.group_effects[group]
        link, by_group = self.units.restore(center), self.group_variances[group]
        linear = likelihood.linearised(columns, link, self.steadying)
        x, variance = standard(*linear, columns.usable, self.units)
        keys = row_keys(x, np.log(variance), center, 1.0 * group)
        if isinstance(self.own, WholeTable):
            own = self.own.among(likelihood, columns)
        elif own is None:
            own = np.isin(keys, () if self.own is None else self.own)
        w = own / (self.spread + variance)
        # A row with a blank group was fitted as a group of one, whose effect is not kept.
        if (alone := own & (group < 0) & (by_group > 0)).any():
            kept = 1 / (1 + alone * w * by_group)
            center, factor, by_group = x - kept * (x - center), kept * factor, kept * by_group
        error = column_dots(factor, factor) + by_group
        cavity = Cavity.about(*leave_out(center, error, x, w), x, variance)
        pooling = 1 / (1 + (self.spread + ~own * error) / variance)
        scale = pooling * self.units.unit * likelihood.link_slope(link) * ~columns.exact
        groups = 0 * group if covariates.groups is None else covariates.groups.with_blanks_apart()
        shared = Shared(scale * factor, scale * np.sqrt(by_group), groups)
        return Prediction(cavity, shared, keys[w * error > LEAST_LEVERAGE])
