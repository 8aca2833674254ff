"""Rows so far from the rest that they should steer no centre."""

import numpy as np

from shrinkwise.core.arrays import Floats, Mask, weighted_quantile
from shrinkwise.likelihoods.interface import Likelihood
from shrinkwise.rows.columns import Columns

FAR_OUT = 15  # Robust standard deviations from the median.


def ordinary_rows(likelihood: Likelihood, columns: Columns, center: Floats | None = None) -> Mask:
    """The usable rows that are no gross outliers: as they stand, or about their `center`."""
    ordinary = columns.usable.copy()
    x, se = (part[ordinary] for part in likelihood.evened(columns, center))
    unit = np.exp(np.log(se).mean())
    x, variance = x / unit, (se / unit) ** 2
    low, middle, high = weighted_quantile(x, 1 / (variance + 1), [0.1, 0.5, 0.9])
    reach = FAR_OUT * np.sqrt(((high - low) / 2.56) ** 2 + variance + 1)
    ordinary[columns.usable] = np.abs(x - middle) < reach
    return ordinary
