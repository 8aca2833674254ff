"""The ways to give the errors of the estimates: se, a variance, an interval or a covariance."""

from typing import Any

import numpy as np
from scipy import linalg
from scipy.special import stdtrit

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import InputError, tail_probability
from shrinkwise.rows.columns import Columns, refuse_rows
from shrinkwise.rows.inputs import Inputs

MOST_CORRELATED_ROWS = 5000
DUST = 1e-13  # Of the median se.
LOPSIDED = 0.1  # Of an interval's width. Rounding moves an estimate less than this from its middle.


def read_estimates(
    inputs: Inputs, x: Any, se: Any = None, variance: Any = None, ci: Any = None,
    ci_level: float = 0.95, df: Any = None, cov: Any = None, size: Any = None, weights: Any = None,
) -> tuple[Columns, Floats | None]:  # fmt: skip
    """The arguments of `shrink` that describe rows: as columns, and `cov` as a matrix."""
    _one_way(se=se, variance=variance, ci=ci, cov=cov)
    if df is not None and cov is not None:
        raise InputError("df does not work with cov, which is taken as known. Pass one of them.")
    x, df = inputs.numbers("x", x), inputs.optional("df", df)
    if variance is not None:
        se = from_variance(inputs.numbers("variance", variance), inputs.names["variance"])
    elif ci is not None:
        se = from_interval(inputs, x, ci, ci_level, df)
    given_se, se = se is not None, inputs.numbers("se", np.nan if se is None else se)
    if cov is not None:
        cov = checked_covariance(inputs, cov, se if given_se else None)
        se = np.sqrt(cov.diagonal())
    se = _without_dust(se)
    size, weights = inputs.optional("size", size), inputs.optional("weights", weights)
    columns = Columns(x, se, size, np.arange(len(x)), weights, df)
    columns.check(inputs.names)
    return columns, cov


def _without_dust(se: Floats) -> Floats:
    """An se that is only the rounding error of a difference stands for 0."""
    if se.min() > DUST * se.max():
        return se
    known = se[(se > 0) & (se < np.inf)]
    if not len(known) or known.min() > DUST * known.max():
        return se
    return np.where((se > 0) & (se < DUST * np.quantile(known, 0.5, method="higher")), 0, se)


def _one_way(**ways: Any) -> None:
    given = [name for name, value in ways.items() if value is not None]
    if not given:
        raise InputError(
            "Shrinking needs standard errors. Pass one of: se (a column, or one number for all "
            "rows, such as 1 for z-scores), variance, ci=(lower, upper), or cov. For counts use "
            "shrink_rates or shrink_counts, and for raw observations shrink_means."
        )
    if len(given) > 1 and given != ["se", "cov"]:
        raise InputError(f"Give the errors in one way only, not as both {given[0]} and {given[1]}.")


def from_variance(variance: Floats, name: str) -> Floats:
    refuse_rows(variance < 0, variance, name, "is negative", "Variances are ≥ 0.")
    return np.sqrt(variance)


def from_interval(inputs: Inputs, x: Floats, ci: Any, level: float, df: Floats | None) -> Floats:
    if isinstance(ci, str) or not hasattr(ci, "__len__") or len(ci) != 2:
        raise InputError("ci must be a pair, (lower, upper), of columns.")
    lower, upper = inputs.numbers("lower", ci[0]), inputs.numbers("upper", ci[1])
    outside = f"is not between {inputs.names['lower']!r} and {inputs.names['upper']!r}"
    refuse_rows(
        (x < lower) | (x > upper), x, inputs.names["x"], outside, "Check the three columns."
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        width = upper - lower
        lean = (lower + upper - 2 * x) / width
    lean = lean[np.isfinite(lean)]
    if len(lean) and abs(np.median(lean)) > LOPSIDED:
        raise InputError(
            "The intervals are not symmetric about the estimates, so they give no standard error. "
            "For odds, risk or hazard ratios, take the logarithm of all three columns."
        )
    return width / (-2 * stdtrit(np.inf if df is None else df, tail_probability(level)))


def checked_covariance(inputs: Inputs, cov: Any, se: Floats | None) -> Floats:
    rows = inputs.length or 0
    if rows > MOST_CORRELATED_ROWS:
        raise InputError(
            f"cov is a dense matrix, for at most {MOST_CORRELATED_ROWS:,} rows, not {rows:,}. "
            "Shrink independent blocks of rows apart, or pass se alone."
        )
    if hasattr(cov, "loc") and inputs.index is not None and set(cov.columns) == set(inputs.index):
        cov = cov.loc[inputs.index, inputs.index]
    try:
        matrix = np.array(cov.toarray() if hasattr(cov, "toarray") else cov, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"cov must be a matrix of numbers: {error}") from error
    if matrix.shape != (rows, rows) or not np.isfinite(matrix).all():
        raise InputError(
            f"cov must be a finite {rows} × {rows} matrix; its shape is {matrix.shape}."
        )
    sd = from_variance(matrix.diagonal(), "the diagonal of cov")
    if se is not None and not np.allclose(se, sd, rtol=1e-3, atol=0):
        raise InputError("se² differs from the diagonal of cov. Pass cov alone, as a covariance.")
    correlation = matrix / np.outer(sd + (sd == 0), sd + (sd == 0))
    failed = linalg.lapack.dpotrf(correlation + 1e-10 * np.eye(rows))[1]
    if failed or np.abs(correlation - correlation.T).max() > 1e-6:
        raise InputError("cov is not symmetric and positive semidefinite. Give it more digits.")
    return (matrix + matrix.T) / 2
