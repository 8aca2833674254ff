"""The ways to give the errors of the estimates, each of which comes down to se or a covariance."""

from typing import Any

import numpy as np
from scipy import linalg
from scipy.special import stdtrit

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import InputError, tail_probability
from shrinkwise.core.text import count_rows
from shrinkwise.rows import statistics
from shrinkwise.rows.arms import compare_arms
from shrinkwise.rows.columns import Columns, refuse_rows
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.known import WAYS

MOST_CORRELATED_ROWS = 5000
DUST = 1e-13  # Of the median se.
ARM_OPTIONS = "measure", "control_id", "spread"
# Besides one way alone. A t with its p-value also gives the degrees of freedom.
_TOGETHER = {"se", "cov"}, {"t", "p"}, {"se", "t", "p"}, {"treated", "control"}


def read_estimates(
    inputs: Inputs, x: Any = None, scale: str = "linear", ci_level: float = 0.95, df: Any = None,
    size: Any = None, weights: Any = None, **errors: Any,
) -> tuple[Columns, Floats | None]:  # fmt: skip
    """The arguments of `shrink` that describe rows: as columns, and `cov` as a matrix.

    With `scale` "log", the columns hold logarithms.
    """
    errors = {name: value for name, value in errors.items() if value is not None}
    _one_way(errors, x, df)
    cov = None
    if "treated" in errors:
        x, se, df, cov = _of_arms(inputs, errors)
    elif x is None:
        x, df = _scores(inputs, errors, df), None
        se = np.ones(len(x))
    else:
        x, df = inputs.numbers("x", x), inputs.optional("df", df)
        x, se, df = _with_errors(inputs, x, errors, scale == "log", ci_level, df)
        if "cov" in errors:
            cov = checked_covariance(inputs, errors["cov"], se if "se" in errors else None)
            se = np.sqrt(cov.diagonal())
    size, weights = inputs.optional("size", size), inputs.optional("weights", weights)
    columns = Columns(x, _without_dust(se), size, np.arange(len(x)), weights, df)
    columns.check({"x": "estimate", "se": "se", "df": "df"} | inputs.names)
    return columns, cov


def _one_way(errors: dict[str, Any], x: Any, df: Any) -> None:
    if unknown := errors.keys() - {*WAYS, *ARM_OPTIONS, "ratio_se", "survey"}:
        raise TypeError(f"There is no keyword {min(unknown)!r}.")
    given = [way for way in WAYS if way in errors or (way == "se" and "ratio_se" in errors)]
    arms = bool({"treated", "control"} & {*given})
    if not given:
        raise InputError(
            "Shrinking needs standard errors. Pass one of: se (a column, or one number for all "
            "rows), variance, ci=(lower, upper), margin, z, t, p, neglog10p or cov; or two arms as "
            "treated and control. For counts use shrink_rates or shrink_counts, and for raw "
            "observations shrink_means."
        )
    if len(given) > 1 and {*given} not in _TOGETHER:
        raise InputError(
            f"Give the errors in one way only, not as both `{given[0]}` and `{given[1]}`."
        )
    if arms and (len(given) < 2 or x is not None or df is not None):
        raise InputError(
            "Give both `treated` and `control`, and with them no estimate and no `df`."
        )
    if not arms and (stray := errors.keys() & ARM_OPTIONS):
        raise InputError(f"`{min(stray)}` goes with `treated` and `control`. Give those too.")
    if x is None and not (arms or given[0] in "zt"):
        raise InputError(f"`{given[0]}` goes with an estimate. Give that too.")
    if df is not None and "cov" in given:
        raise InputError(
            "`df` does not work with `cov`, which is taken as known. Pass one of them."
        )


def _of_arms(
    inputs: Inputs, errors: dict[str, Any]
) -> tuple[Floats, Floats, Floats | None, Floats | None]:
    arms = compare_arms(inputs, errors)
    if not arms.sharing:
        return arms.x, arms.se, arms.df, None
    if len(arms.x) > MOST_CORRELATED_ROWS:
        raise InputError(
            f"{count_rows(arms.sharing)} share their control with another, which is allowed for in "
            f"tables of at most {MOST_CORRELATED_ROWS:,} rows. Shrink parts of the table apart, "
            "or give `control_id=False` to treat the rows as independent."
        )
    inputs.said.append(
        f"{count_rows(arms.sharing)} share their control with another, so their errors are taken "
        "as correlated."
    )
    return arms.x, arms.se, None, arms.covariance()


def _t_and_df(inputs: Inputs, errors: dict[str, Any], df: Floats | None) -> tuple[Floats, Any]:
    t = inputs.numbers("t", errors["t"])
    if df is None and "p" in errors:
        df = statistics.implied_df(t, inputs.numbers("p", errors["p"]))
        if df is not None:
            about = "about " * bool(np.ptp(df))
            inputs.said.append(f"Its t and p imply {about}{np.median(df):g} degrees of freedom.")
    elif df is None:
        inputs.said.append("Took t for a z, since neither df nor p was given with it.")
    return t, df


def _scores(inputs: Inputs, errors: dict[str, Any], df: Any) -> Floats:
    if "z" in errors:
        return inputs.numbers("z", errors["z"])
    inputs.numbers("t", errors["t"])  # It sets the length for a df that is one number.
    t, df = _t_and_df(inputs, errors, inputs.optional("df", df))
    return t if df is None else statistics.z_scores(t, df)


def _with_errors(
    inputs: Inputs, given: Floats, errors: dict[str, Any], log: bool, level: float, df: Any
) -> tuple[Floats, Floats, Floats | None]:
    """The estimates on the scale where they are shrunk, with their se and df."""

    def column(role: str) -> tuple[Floats, str]:
        return inputs.numbers(role, errors[role]), inputs.names[role]

    x = _logarithm(given, inputs.names["x"]) if log else given
    if "t" in errors:
        t, df = _t_and_df(inputs, errors, df)
    if "se" in errors:
        se = column("se")[0]
    elif "ratio_se" in errors:
        se = inputs.numbers("se", errors["ratio_se"]) / np.exp(x)
    elif "variance" in errors:
        se = from_variance(*column("variance"))
    elif "margin" in errors:
        margin, name = column("margin")
        refuse_rows(margin < 0, margin, name, "is negative", "Name a code for blanks as `missing`.")
        se = margin / _reach(level, df)
    elif "ci" in errors:
        se = _half_width(inputs, given, errors["ci"], log) / _reach(level, df)
    elif "t" in errors:
        se = statistics.se_from_statistic(x, t, inputs.names["t"])
    elif "z" in errors:
        se = statistics.se_from_statistic(x, *column("z"))
    elif "p" in errors:
        se = statistics.se_from_statistic(x, statistics.from_p(*column("p"), df), "p")
    elif "neglog10p" in errors:
        se = statistics.se_from_statistic(
            x, statistics.from_neglog10p(*column("neglog10p"), df), "p"
        )
    else:
        se = np.full(len(x), np.nan)
    return x, se, df


def _logarithm(ratios: Floats, name: str) -> Floats:
    """A ratio of 0 or infinity comes of an empty cell, and is no estimate."""
    remedy = "Ratios are above 0. If these are logarithms already, leave out `scale`."
    refuse_rows(ratios < 0, ratios, name, "is negative", remedy)
    return np.log(np.where((ratios > 0) & (ratios < np.inf), ratios, np.nan))


def _reach(level: float, df: Floats | None) -> Floats:
    return -stdtrit(np.inf if df is None else df, tail_probability(level))


def _without_dust(se: Floats) -> Floats:
    """An se that is only the rounding error of a difference stands for 0."""
    if se.min() > DUST * se.max():
        return se
    known = se[(se > 0) & (se < np.inf)]
    if not len(known) or known.min() > DUST * known.max():
        return se
    return np.where((se > 0) & (se < DUST * np.quantile(known, 0.5, method="higher")), 0, se)


def from_variance(variance: Floats, name: str) -> Floats:
    refuse_rows(variance < 0, variance, name, "is negative", "Variances are ≥ 0.")
    return np.sqrt(variance)


def interval_ends(inputs: Inputs, ci: Any) -> tuple[Floats, Floats]:
    if isinstance(ci, str) or not hasattr(ci, "__len__") or len(ci) != 2:
        raise InputError("`ci` must be a pair, (lower, upper), of columns.")
    return inputs.numbers("lower", ci[0]), inputs.numbers("upper", ci[1])


def _half_width(inputs: Inputs, x: Floats, ci: Any, log: bool) -> Floats:
    lower, upper = interval_ends(inputs, ci)
    outside = f"is not between {inputs.names['lower']!r} and {inputs.names['upper']!r}"
    refuse_rows(
        (x < lower) | (x > upper), x, inputs.names["x"], outside, "Check the three columns."
    )
    if log:
        # A lower end that was rounded to 0 leaves the upper half to go by.
        top = _logarithm(upper, inputs.names["upper"])
        lower, middle = _logarithm(lower, inputs.names["lower"]), _logarithm(x, inputs.names["x"])
        return np.where(np.isnan(lower), top - middle, (top - lower) / 2)
    with np.errstate(invalid="ignore"):
        return (upper - lower) / 2


def checked_covariance(inputs: Inputs, cov: Any, se: Floats | None) -> Floats:
    rows = inputs.length or 0
    if rows > MOST_CORRELATED_ROWS:
        raise InputError(
            f"`cov` is a dense matrix, for at most {MOST_CORRELATED_ROWS:,} rows, not {rows:,}. "
            "Shrink independent blocks of rows apart, or pass `se` alone."
        )
    if hasattr(cov, "loc") and inputs.index is not None and set(cov.columns) == set(inputs.index):
        cov = cov.loc[inputs.index, inputs.index]
    try:
        matrix = np.array(cov.toarray() if hasattr(cov, "toarray") else cov, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"`cov` must be a matrix of numbers: {error}") from error
    if matrix.shape != (rows, rows) or not np.isfinite(matrix).all():
        raise InputError(
            f"`cov` must be a finite {rows} × {rows} matrix; its shape is {matrix.shape}."
        )
    sd = from_variance(matrix.diagonal(), "the diagonal of cov")
    if se is not None and not np.allclose(se, sd, rtol=1e-3, atol=0):
        raise InputError(
            "se² differs from the diagonal of `cov`. Pass `cov` alone, as a covariance."
        )
    correlation = matrix / np.outer(sd + (sd == 0), sd + (sd == 0))
    failed = linalg.lapack.dpotrf(correlation + 1e-10 * np.eye(rows))[1]
    if failed or np.abs(correlation - correlation.T).max() > 1e-6:
        raise InputError("`cov` is not symmetric and positive semidefinite. Give it more digits.")
    return (matrix + matrix.T) / 2
