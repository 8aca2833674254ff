"""The main verb: fit a method to a table, and report the loss of the result."""

from typing import TYPE_CHECKING, Any, overload

from shrinkwise.likelihoods.gaussian import Gaussian
from shrinkwise.likelihoods.student import Student
from shrinkwise.results.fit import Fit
from shrinkwise.results.lazy import LazyFit
from shrinkwise.verbs.dispatch import shrink_rows

if TYPE_CHECKING:
    from polars import LazyFrame


@overload
def shrink(x: Any, se: Any = None, *, data: "LazyFrame", **options: Any) -> LazyFit: ...
@overload
def shrink(x: Any, se: Any = None, **options: Any) -> Fit: ...
def shrink(  # type: ignore[misc]
    x: Any,
    se: Any = None,
    *,
    data: Any = None,
    method: Any = "auto",
    center: float | None = None,
    size: Any = None,
    covariates: Any = None,
    categories: Any = None,
    groups: Any = None,
    variance: Any = None,
    ci: Any = None,
    ci_level: float = 0.95,
    df: Any = None,
    cov: Any = None,
    weights: Any = None,
    reference: float | None = None,
    null: str | None = None,
) -> Any:
    """Shrink estimates x ~ N(θ, se²) toward each other, and estimate Σ w (estimate − θ)².

    A column is an array, a list, a series, the name of a column of `data`, or one value for all.

    Args:
        x: The column of estimates.
        se: Their standard errors.
        data: A pandas, polars or Arrow frame. A lazy polars frame or a Dask frame is streamed,
            and gives a `LazyFit` in place of a `Fit`.
        method: A name from `methods.BY_NAME`, a method object, a marginal from `theory`, or a
            prior from `load`.
        center: The value to shrink toward. By default it is fitted.
        size: Each row's sample size, or any measure of precision fixed before the data were seen.
            The centre and the spread of the effects may then follow it.
        covariates: Columns that predict the centre: names, a frame, a mapping or an array.
            Text is a category.
        categories: More covariates, taken as categories whatever their type.
        groups: Labels. Each group gets its own centre, and the groups share strength.
        variance: se², in place of `se`.
        ci: The columns (lower, upper) of confidence intervals, in place of `se`.
        ci_level: The level of those intervals.
        df: The degrees of freedom of standard errors that were estimated.
        cov: The covariance matrix of correlated errors, in place of `se`.
        weights: Each row's weight w in the loss. They do not change the estimates.
        reference: What signs and discoveries are judged against; 0 by default.
        null: "empirical" fits the centre and scale of the noise from the middle of the z-scores.
    """
    errors = {"se": se, "variance": variance, "ci": ci, "ci_level": ci_level, "df": df, "cov": cov}
    context = {"covariates": covariates, "categories": categories, "groups": groups}
    choices = {"center": center, "reference": reference, "null": null}
    columns = {"x": x, "size": size, "weights": weights}
    return shrink_rows(for_estimates(df), data, method, **columns, **errors, **context, **choices)


def for_estimates(df: Any) -> Gaussian:
    return Gaussian() if df is None else Student()
