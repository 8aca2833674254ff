"""What single observations say of the noise of their units' means."""

from dataclasses import replace
from typing import Any

import numpy as np

from shrinkwise import methods
from shrinkwise.core.arrays import Floats, weighted_quantile
from shrinkwise.core.errors import InputError
from shrinkwise.core.variances import VariancePrior
from shrinkwise.likelihoods.binomial import Binomial
from shrinkwise.likelihoods.interface import Likelihood
from shrinkwise.likelihoods.student import Student
from shrinkwise.loss.refutation import Refutation
from shrinkwise.rows.block import Units
from shrinkwise.rows.columns import Columns, refuse_rows
from shrinkwise.verbs.dispatch import saved_likelihood

TWO_VALUED_FROM = 20  # Observations. Fewer may take just two values by chance, unless 0 and 1.
SKEW_OF_MEAN = 0.35  # Beyond this, rows' intervals cover under 90%.
POOLED_DF = 1e12


def likelihood_for(
    columns: Columns, values: Floats, name: str, method: Any, center: float | None
) -> tuple[Likelihood, Columns]:
    """The likelihood that suits these values and this method."""
    count, saved = columns.size, saved_likelihood(method)
    assert count is not None
    two, chosen = two_values(values[~np.isnan(values)]), None if saved else methods.named(method)
    if isinstance(saved, Binomial):
        two, low, high = saved.units, *saved.bounds
        other = ~(np.isclose(values, low) | np.isclose(values, high) | np.isnan(values))
        remedy = "The prior was fitted to those two values alone."
        refuse_rows(other, values, name, f"is neither {low:g} nor {high:g}", remedy)
    as_rates = "binomial" in chosen.likelihoods if chosen else isinstance(saved, Binomial)
    if two and as_rates and center is None:
        rates = Binomial(Units(two.origin, two.unit))
        successes = np.rint(count * (columns.x - two.origin) / two.unit)
        return rates, rates.columns(successes, count, columns.weights)
    uses_size = bool(saved.units.size_unit) if saved else chosen and chosen.uses_size
    columns = replace(columns, size=count if uses_size else None, count=np.maximum(count, 1))
    squares = np.sum(count * (count - 1) * columns.se**2)
    lent = isinstance(saved, Student) and saved.variances and saved.variances.of_observations
    if not (squares or lent or (saved and not count.any())):
        raise InputError(
            f"No unit has two different values of {name!r}, so the noise cannot be estimated. "
            "If each row is already an estimate, give its standard error to shrink."
        )
    if two and not saved:
        # A unit's own variance then only repeats its mean, so all get the pooled one.
        pooled = float(squares / np.maximum(count - 1, 0).sum())
        return Student(variances=VariancePrior(POOLED_DF, pooled, True)), columns
    return Student(), columns


def lopsidedness(residuals: Floats, counts: Floats, name: str) -> Refutation | None:
    """Whether values are so lopsided that their means are far from normal. Each has its count."""
    residuals, counts = residuals[counts > 2], counts[counts > 2]
    if abs(np.sign(residuals).sum()) <= 4 * np.sqrt(np.count_nonzero(residuals)):
        return None
    scaled = residuals / np.abs(residuals).max()
    skew = np.mean(scaled**3) / np.mean(scaled**2) ** 1.5
    typical = weighted_quantile(counts, 1 / counts, 0.5)
    # Residuals about their own mean show only part of the skew.
    skew *= (typical * (typical - 1)) ** 0.5 / (typical - 2)
    if abs(skew) < SKEW_OF_MEAN * typical**0.5:
        return None
    finding = (
        f"The values of {name!r} are very lopsided (skewness {skew:.2g}), and {typical:.0f} a unit "
        "are too few to even that out: the means are far from normal, and each se follows its "
        "mean. Take logarithms or cap the largest values; if most are 0, shrink the share above 0 "
        "apart."
    )
    return Refutation(None, finding, inflation=2.0)


def two_values(values: Floats) -> Units | None:
    """The lower of the two values that all take, and the step to the other."""
    if np.isin(values, (0, 1)).all():
        return Units(0.0, 1.0)
    low, high = values.min(), values.max()
    if len(values) >= TWO_VALUED_FROM and low < high and np.isin(values, (low, high)).all():
        return Units(float(low), float(high - low))
    return None
