"""The options that say which columns of a file hold what, and the call that they add up to."""

import re
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import polars as pl
from cyclopts import Parameter

from shrinkwise.core.errors import InputError
from shrinkwise.files.numbers import Mark
from shrinkwise.files.read import READ_ERRORS, read_frame, unreadable
from shrinkwise.files.table import Table
from shrinkwise.likelihoods.binomial import Binomial
from shrinkwise.likelihoods.gaussian import Gaussian
from shrinkwise.likelihoods.interface import Likelihood
from shrinkwise.results.fit import Fit
from shrinkwise.rows.columns import refuse_rows
from shrinkwise.verbs.counts import poisson_per, shrink_counts
from shrinkwise.verbs.means import shrink_means
from shrinkwise.verbs.rates import shrink_rates
from shrinkwise.verbs.shrink import shrink

Names = Annotated[list[str] | None, Parameter(consume_multiple=True)]
_ERRORS = "se", "variance", "lower", "upper", "cov"
_KINDS: dict[Any, tuple[str, ...]] = {
    shrink_rates: ("successes", "trials"),
    shrink_counts: ("observed", "exposure", "per"),
    shrink_means: ("value", "unit"),
    shrink: ("estimate", *_ERRORS, "df", "size"),
}
_PAIRS = ("successes", "trials"), ("observed", "exposure"), ("value", "unit"), ("lower", "upper")


@Parameter(name="*", group="Columns")
@dataclass(frozen=True)
class Source:
    """Which columns hold what.

    Attributes:
        estimate: The estimates. By default, the column estimate.
        se: Their standard errors, or one number for all rows. By default, the column se.
        variance: Their variances, in place of --se.
        lower: The lower ends of confidence intervals, in place of --se.
        upper: The upper ends.
        ci_level: The level of those intervals; 0.95 by default.
        cov: The covariance matrix of the errors, in place of --se: .npy, or CSV with no header.
        df: The degrees of freedom of estimated standard errors, or one number.
        size: The sample sizes. The centre and spread of the effects may then follow them.
        successes: For rates, the counts of successes.
        trials: For rates, the counts of trials, or one number.
        observed: For Poisson counts, the events: deaths, claims, defects.
        exposure: For Poisson counts, the expected events, time or size; or one number.
        per: For Poisson counts, give rates per this much exposure, such as 1000.
        value: For raw observations, their values.
        unit: For raw observations, the unit that each belongs to.
        covariates: Columns that predict the centre. Text is a category; log(NAME) is a logarithm.
        categories: More covariates, taken as categories even if they are numbers.
        groups: Labels. Each group gets its own centre, and the groups share strength.
        weights: Each row's weight in the loss, or precision for 1/se².
        by: Fit a separate table for each value of this column.
        sheet: The sheet of a workbook.
        decimal: The decimal mark, where the file leaves it unclear.
        keep_totals: Accept a row that looks like a total.
    """

    estimate: str | None = None
    se: str | None = None
    variance: str | None = None
    lower: str | None = None
    upper: str | None = None
    ci_level: float | None = None
    cov: Path | None = None
    df: str | None = None
    size: str | None = None
    successes: str | None = None
    trials: str | None = None
    observed: str | None = None
    exposure: str | None = None
    per: float | None = None
    value: str | None = None
    unit: str | None = None
    covariates: Names = None
    categories: Names = None
    groups: str | None = None
    weights: str | None = None
    by: str | None = None
    sheet: str | None = None
    decimal: Mark | None = None
    keep_totals: bool = False

    def given(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name)}

    def lasting(self) -> dict[str, Any]:
        """The options that describe the columns, not one file."""
        return {
            k: v
            for k, v in self.given().items()
            if k not in ("cov", "sheet", "decimal", "keep_totals")
        }

    def over(self, saved: dict[str, Any]) -> "Source":
        """These options, with the saved ones where they are silent."""
        replaced = set(_ERRORS) if self.given().keys() & set(_ERRORS) else set()
        known = {f.name for f in fields(self)} - replaced - {"cov"}
        return Source(**{k: v for k, v in saved.items() if k in known} | self.given())

    @property
    def verb(self) -> Callable[..., Fit]:
        used = {
            verb: [name for name in names if name in self.given()] for verb, names in _KINDS.items()
        }
        chosen = [verb for verb, names in used.items() if names] or [shrink]
        if len(chosen) > 1:
            one, other = (used[verb][0] for verb in chosen[:2])
            raise InputError(
                f"--{one} and --{other} describe different kinds of table. Use one kind."
            )
        if used[shrink_counts] == ["per"]:
            raise InputError("--per goes with --observed and --exposure. Give those too.")
        for one, other in _PAIRS:
            if (one in self.given()) != (other in self.given()):
                raise InputError(f"--{one} and --{other} go together. Give both.")
        return chosen[0]

    def likelihood(self, method: Any) -> Likelihood:
        """That of a table which streams."""
        if self.verb is shrink_counts:
            return poisson_per(self.per, method)
        return Binomial() if self.verb is shrink_rates else Gaussian()

    @property
    def measured(self) -> str:
        return self.successes or self.observed or self.value or self.estimate or "estimate"

    @property
    def wanted(self) -> list[str]:
        """Names to know the header by."""
        return [
            self.measured,
            "se",
            *(value for value in self.given().values() if isinstance(value, str)),
        ]

    def read(self, files: list[Path]) -> Table:
        frames = [read_frame(file, self.wanted, self.sheet) for file in files]
        if len(frames) == 1:
            return self.table(frames[0])
        for file, frame in zip(files, frames, strict=True):
            if set(frame.columns) != set(frames[0].columns):
                raise InputError(
                    f"{str(file)!r} has other columns than the first file. Give all the same."
                )
        return self.table(pl.concat(frames, how="diagonal_relaxed"))

    def table(self, frame: pl.DataFrame) -> Table:
        table = Table(frame, self.decimal)
        if not self.keep_totals:
            table.refuse_totals(self.measured)
        return table

    def arguments(self, table: Table) -> dict[str, Any]:
        """The verb's keywords, as columns of the whole table."""
        if self.verb is shrink_rates:
            found = {
                "successes": table.numbers(self.measured),
                "trials": column_or_number(table, self.trials),
            }
        elif self.verb is shrink_counts:
            found = {
                "observed": table.numbers(self.measured),
                "exposure": column_or_number(table, self.exposure),
                "per": self.per,
            }
        elif self.verb is shrink_means:
            found = {"values": table.numbers(self.measured), "units": table.labels(self.unit or "")}
        else:
            found = self._estimates(table)
        found["covariates"] = {
            name: _covariate(table, name) for name in _split(table, self.covariates)
        }
        found["categories"] = {name: table.labels(name) for name in _split(table, self.categories)}
        found["groups"] = self.groups and table.labels(self.groups)
        if self.weights == "precision" and not table.find(self.weights):
            if not isinstance(found.get("se"), pl.Series):
                raise InputError("--weights precision is 1/se², so it needs a column --se.")
            found["weights"] = 1 / found["se"] ** 2
        else:
            found["weights"] = column_or_number(table, self.weights)
        return {name: value for name, value in found.items() if value is not None}

    def _estimates(self, table: Table) -> dict[str, Any]:
        x, se = table.numbers(self.measured), self.se
        if not (se or self.variance or self.lower or self.cov):
            se = table.find("se")
            if se is None:
                raise InputError(
                    "Shrinking needs standard errors. Give --se (a column, or one number for all "
                    "rows), --variance, --lower and --upper, or --cov; for counts, --successes and "
                    "--trials, or --observed and --exposure; for raw observations, --value and "
                    "--unit. "
                    f"The columns are {table.frame.columns}."
                )
        table.require_one_scale(
            [name for name in (self.measured, se, self.lower, self.upper) if name]
        )
        options = {"se": se, "variance": self.variance, "df": self.df, "size": self.size}
        found = {name: column_or_number(table, option) for name, option in options.items()}
        if self.lower and self.upper:
            found["ci"] = table.numbers(self.lower), table.numbers(self.upper)
        return found | {"x": x, "ci_level": self.ci_level, "cov": self.cov and _matrix(self.cov)}


def column_or_number(table: Table, option: str | None) -> Any:
    if option is None or table.find(option):
        return option and table.numbers(option)
    try:
        return float(option)
    except ValueError:
        return table.numbers(option)


def _split(table: Table, names: list[str] | None) -> list[str]:
    return [
        part for name in names or [] for part in ([name] if table.find(name) else name.split(","))
    ]


def _covariate(table: Table, name: str) -> pl.Series:
    logged = re.fullmatch(r"log\((.+)\)", name)
    if logged is None or table.find(name):
        return table.numbers_or_labels(name)
    values = table.numbers(logged[1])
    bad = (values <= 0).fill_null(False).to_numpy()
    refuse_rows(bad, values, logged[1], "has no logarithm", "Correct or blank it.")
    return values.log()


def _matrix(path: Path) -> np.ndarray:
    try:
        if path.suffix.lower() == ".npy":
            return np.load(path, allow_pickle=False)
        return (
            pl.read_csv(path, has_header=False, infer_schema=False, glob=False)
            .cast(pl.Float64)
            .to_numpy()
        )
    except (*READ_ERRORS, ValueError) as error:
        raise unreadable(path, error) from error


def take(value: Any, rows: np.ndarray) -> Any:
    """A verb's arguments for some of the rows."""
    if isinstance(value, dict):
        return {name: take(item, rows) for name, item in value.items()}
    if isinstance(value, tuple):
        return tuple(take(item, rows) for item in value)
    if isinstance(value, np.ndarray):
        return value[np.ix_(rows, rows)]
    return value.gather(rows) if isinstance(value, pl.Series) and len(rows) < len(value) else value
