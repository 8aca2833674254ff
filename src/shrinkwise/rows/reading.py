"""The arguments of `shrink` that describe rows, as columns."""

from typing import Any

import numpy as np

from shrinkwise.errors import InputError
from shrinkwise.rows import noise
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.inputs import Inputs


def read_columns(
    inputs: Inputs, x: Any, se: Any, variance: Any = None, ci: Any = None, ci_level: float = 0.95,
    df: Any = None, cov: Any = None, size: Any = None, weights: Any = None,
) -> Columns:  # fmt: skip
    noise.one_way(se=se, variance=variance, ci=ci, cov=cov)
    if df is not None and cov is not None:
        raise InputError("df does not work with cov, which is taken as known. Pass one of them.")
    x, df = inputs.numbers("x", x), inputs.optional("df", df)
    if variance is not None:
        se = noise.from_variance(inputs.numbers("variance", variance), inputs.names["variance"])
    elif ci is not None:
        se = noise.from_interval(inputs, x, ci, ci_level, df)
    se = inputs.numbers("se", np.nan if se is None else se)
    size, weights = inputs.optional("size", size), inputs.optional("weights", weights)
    return Columns(x, se, size, np.arange(len(x)), weights, df)
