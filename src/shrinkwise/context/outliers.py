"""Rows so far from the rest that they should steer no centre."""

import numpy as np

from shrinkwise.core.arrays import Mask, weighted_quantile
from shrinkwise.likelihoods.interface import Cavity, Likelihood
from shrinkwise.rows.columns import Columns

FAR_OUT = 15  # Robust standard deviations from the median.
NEAR = 5  # Standard deviations from a prediction.


def ordinary_rows(likelihood: Likelihood, columns: Columns) -> Mask:
    """The usable rows that are no gross outliers."""
    ordinary = columns.usable.copy()
    x, se = (part[ordinary] for part in likelihood.evened(columns))
    unit = np.exp(np.log(se).mean())
    x, variance = x / unit, (se / unit) ** 2
    low, middle, high = weighted_quantile(x, 1 / (variance + 1), [0.1, 0.5, 0.9])
    reach = FAR_OUT * np.sqrt(((high - low) / 2.56) ** 2 + variance + 1)
    ordinary[columns.usable] = np.abs(x - middle) < reach
    return ordinary


def explained_rows(cavity: Cavity, spread: float) -> Mask:
    """The rows that are not far from where the other rows put them."""
    return np.abs(cavity.residual) < NEAR * np.sqrt(cavity.noise + spread)
