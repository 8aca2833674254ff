"""A fitted regression and group centres, kept so that they can serve other rows."""

import hashlib
from dataclasses import dataclass

import numpy as np

from shrinkwise.arrays import Floats, column_dots
from shrinkwise.errors import InputError
from shrinkwise.methods.structure.working import Independent, leave_out
from shrinkwise.rows.design import Covariates, Design


def fingerprint(*columns: Floats) -> str:
    return hashlib.sha256(np.nan_to_num(np.array(columns, dtype="<f8")).tobytes()).hexdigest()


@dataclass(frozen=True)
class Centers:
    """Arrays by group end with an entry for a group that is new. `table` names the fitted rows."""

    design: Design
    coefficients: Floats
    root: Floats
    group_names: list[str] | None
    group_effects: Floats
    group_variances: Floats
    group_designs: Floats
    table: str

    @classmethod
    def of(cls, at: Independent, design: Design, covariates: Covariates, table: str) -> "Centers":
        columns, groups = at.layout.design, covariates.groups
        effects, variances, designs = (
            np.zeros(1),
            at.spreads[1:].sum(keepdims=True),
            0 * columns[:, :1],
        )
        if groups is not None:
            named = slice(len(groups.levels))
            effects = np.append(at.group_means(at.x - at.coefficients @ columns)[named], effects)
            variances = np.append(at.group_variance[named], variances)
            designs = np.hstack([at.group_means(columns)[:, named], designs])
        names = None if groups is None else groups.names
        return cls(design, at.coefficients, at.root, names, effects, variances, designs, table)

    def predict(self, covariates: Covariates, rows: int) -> tuple[Floats, Floats]:
        """The centre of each new row, and its variance."""
        columns, group = self.design.matrix(covariates, rows), np.full(rows, -1)
        if self.group_names is not None:
            if covariates.groups is None:
                raise InputError("The prior was fitted with groups. Pass them again.")
            group = covariates.groups.recoded(self.group_names)
        size = len(columns)
        designs = self.group_designs.reshape(size, len(self.group_effects))
        factor = self.root.reshape(size, size) @ (columns - designs[:, group])
        center = self.coefficients @ columns + self.group_effects[group]
        return center, column_dots(factor, factor) + self.group_variances[group]

    def predict_fitted(self, covariates: Covariates, x: Floats, w: Floats) -> tuple[Floats, Floats]:
        """The same for the very rows that were fitted, so that none of them counts twice."""
        center, variance = self.predict(covariates, len(x))
        apart = covariates.groups is not None and covariates.groups.codes < 0
        return leave_out(center, variance, x, np.where(apart, 0, w))
