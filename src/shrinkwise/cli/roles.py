"""The options that say how a file is read, and which of its columns hold what."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter, Token

from shrinkwise.cli.sections import (
    ERRORS,
    KINDS,
    MODEL,
    OTHER_COLUMNS,
    OUTCOMES,
    READING,
    TOTALS,
    USUAL,
)
from shrinkwise.core.errors import InputError
from shrinkwise.core.threads import once
from shrinkwise.files.numbers import Mark
from shrinkwise.files.totals import Choice
from shrinkwise.likelihoods.binomial import Binomial
from shrinkwise.likelihoods.interface import Likelihood
from shrinkwise.results.fit import Fit
from shrinkwise.rows.known_totals import BENCHMARK
from shrinkwise.verbs.call import for_estimates
from shrinkwise.verbs.counts import poisson_per, shrink_counts
from shrinkwise.verbs.means import shrink_means
from shrinkwise.verbs.rates import shrink_rates
from shrinkwise.verbs.shrink import shrink

Names = Annotated[list[str] | None, Parameter(consume_multiple=True)]


def _one_or_several(_: Any, tokens: Sequence[Token]) -> str | list[str]:
    return tokens[0].value if len(tokens) == 1 else [token.value for token in tokens]


#: A list only until `Source.each` has given each outcome a source of its own.
Column = Annotated[
    str | None,
    Parameter(converter=_one_or_several, n_tokens=-1, consume_multiple=True, allow_repeating=True),
]
ERROR_COLUMNS = "se", "variance", "lower", "upper", "margin", "z", "t", "p", "neglog10p"
_ARMS = "treated", "control", "measure", "control_id", "spread"
_ERRORS = *ERROR_COLUMNS, "cov"
_BY_OUTCOME = "estimate", *ERROR_COLUMNS, "df", "size", "weights"
_OF_ONE_FILE = (
    "cov",
    "neighbors",
    "noise_correlation",
    "sheet",
    "encoding",
    "decimal",
    "keep_totals",
    "drop_totals",
    *BENCHMARK,
)
_NOT_COLUMNS = "missing", "terms", "scale", "measure", "spread", "learner"
_KINDS: dict[Any, tuple[str, ...]] = {
    shrink_rates: ("successes", "trials"),
    shrink_counts: ("observed", "exposure", "per"),
    shrink_means: ("value", "unit"),
    shrink: (
        "estimate",
        *_ERRORS,
        *_ARMS,
        "df",
        "size",
        "scale",
        "terms",
        "outcome",
        "noise_correlation",
    ),
}
_PAIRS = (
    ("successes", "trials"), ("observed", "exposure"), ("value", "unit"), ("lower", "upper"),
    ("treated", "control"),
)  # fmt: skip


@Parameter(name="*", group=ERRORS)
@dataclass(frozen=True)
class Source:
    """Which columns hold what. A name may be log(NAME). Those of well-known tools need no options.

    Attributes:
        estimate: The estimates. By default, the column estimate. Several columns are several
            outcomes, each with its own --se.
        se: Their standard errors, or one number for all rows. By default, the column se.
        variance: Their variances, in place of --se.
        lower: The lower ends of confidence intervals, in place of --se.
        upper: The upper ends.
        margin: Margins of error, in place of --se.
        ci_level: The level of those intervals or margins; 0.95 by default.
        z: estimate/se, in place of --se. With no estimate, the z-scores themselves are shrunk.
        t: The same for a t statistic. Give its --df, or its --p, from which that follows.
        p: Two-sided p-values, in place of --se.
        neglog10p: The same, as minus log10 p.
        scale: log for ratios, which are shrunk in logs and shown as ratios; --se is then that of
            the logarithm. linear takes them as they stand.
        treated: One arm's columns, MEAN VARIANCE N or EVENTS N, in place of --estimate and --se.
        control: The other arm's.
        measure: How two arms are compared; difference by default.
        control_id: Labels of the controls that rows share, or none. By default, equal figures tell.
        spread: What an arm's second column holds. By default, its name tells.
        terms: The rows of a regression's table to keep: names, with * for any text, or a factor.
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
        covariates: Columns that predict the centre. Text is a category.
        categories: More covariates, taken as categories even if they are numbers.
        groups: Columns of labels, nested or crossed. Each group gets its own centre, and the
            groups share strength.
        time: Numbers or dates, over which the first grouping's effects drift.
        neighbors: A file whose first two columns are pairs of adjacent areas.
        id: The column of each row's area. By default, the one that holds those names. With
            --outcome, the columns that say which row a line belongs to.
        learner: A scikit-learn regressor that predicts the centre from the covariates.
        weights: Each row's weight in the loss, or precision for 1/se².
        outcome: In a long table of several outcomes, the column of each line's outcome.
        noise_correlation: That of several outcomes' noise: estimate, one number for all pairs, or
            a matrix in a CSV or .npy file. By default the noise is taken as independent.
        benchmark: What the weighted estimates must add up to: a number, a column of each row's
            group's total, or raw for the totals of the raw values.
        benchmark_weights: Each row's weight in its total: by default 1, or the trials or exposure.
        benchmark_by: The column of the groups that have a total each.
        by: Fit a separate table for each value of this column.
        sheet: The sheet of a workbook.
        decimal: The decimal mark, where the file leaves it unclear.
        encoding: The code page, such as cp1250, if it is not UTF-8, UTF-16 or Windows-1252.
        missing: More spellings of a blank, such as "<5" or -999.
        keep_totals: Shrink rows that look like totals, as rows like the others.
        drop_totals: Leave such rows out, even if they do not add up.
    """

    estimate: Annotated[Column, Parameter(group=USUAL)] = None
    se: Annotated[Column, Parameter(group=USUAL)] = None
    variance: Column = None
    lower: Column = None
    upper: Column = None
    margin: Column = None
    ci_level: float | None = None
    z: Annotated[Column, Parameter(name="--z")] = None
    t: Annotated[Column, Parameter(name="--t")] = None
    p: Annotated[Column, Parameter(name="--p")] = None
    neglog10p: Annotated[Column, Parameter(name="--neglog10p")] = None
    scale: Literal["log", "linear"] | None = None
    treated: Annotated[Names, Parameter(group=KINDS)] = None
    control: Annotated[Names, Parameter(group=KINDS)] = None
    measure: Annotated[
        Literal["difference", "lift", "ratio", "odds-ratio"] | None, Parameter(group=KINDS)
    ] = None
    control_id: Annotated[str | None, Parameter(group=KINDS)] = None
    spread: Annotated[Literal["variance", "sd"] | None, Parameter(group=KINDS)] = None
    terms: Annotated[Names, Parameter(group=READING)] = None
    cov: Path | None = None
    df: Column = None
    size: Annotated[Column, Parameter(group=USUAL)] = None
    successes: Annotated[str | None, Parameter(group=USUAL)] = None
    trials: Annotated[str | None, Parameter(group=USUAL)] = None
    observed: Annotated[str | None, Parameter(group=KINDS)] = None
    exposure: Annotated[str | None, Parameter(group=KINDS)] = None
    per: Annotated[float | None, Parameter(group=KINDS)] = None
    value: Annotated[str | None, Parameter(group=KINDS)] = None
    unit: Annotated[str | None, Parameter(group=KINDS)] = None
    covariates: Annotated[Names, Parameter(group=USUAL)] = None
    categories: Annotated[Names, Parameter(group=OTHER_COLUMNS)] = None
    groups: Annotated[Names, Parameter(group=USUAL)] = None
    time: Annotated[str | None, Parameter(group=OTHER_COLUMNS)] = None
    neighbors: Annotated[Path | None, Parameter(group=OTHER_COLUMNS)] = None
    id: Annotated[Column, Parameter(group=OTHER_COLUMNS)] = None
    learner: Annotated[Literal["boosting", "forest"] | None, Parameter(group=OTHER_COLUMNS)] = None
    weights: Annotated[Column, Parameter(group=MODEL)] = None
    outcome: Annotated[str | None, Parameter(group=OUTCOMES)] = None
    noise_correlation: Annotated[
        str | None, Parameter(allow_leading_hyphen=True, group=OUTCOMES)
    ] = None
    benchmark: Annotated[str | None, Parameter(allow_leading_hyphen=True, group=TOTALS)] = None
    benchmark_weights: Annotated[str | None, Parameter(group=TOTALS)] = None
    benchmark_by: Annotated[str | None, Parameter(group=TOTALS)] = None
    by: Annotated[str | None, Parameter(group=MODEL)] = None
    sheet: Annotated[str | None, Parameter(group=READING)] = None
    decimal: Annotated[Mark | None, Parameter(group=READING)] = None
    encoding: Annotated[str | None, Parameter(group=READING)] = None
    missing: Annotated[Names, Parameter(group=READING)] = None
    keep_totals: Annotated[bool, Parameter(group=READING)] = False
    drop_totals: Annotated[bool, Parameter(group=READING)] = False

    def given(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name)}

    def lasting(self) -> dict[str, Any]:
        """The options that describe the columns, not one file."""
        return {k: v for k, v in self.given().items() if k not in _OF_ONE_FILE}

    def over(self, saved: dict[str, Any]) -> "Source":
        """These options, with the saved ones where they are silent."""
        replaced = set(_ERRORS) if self.given().keys() & set(_ERRORS) else set()
        known = {f.name for f in fields(self)} - replaced - {"cov", "neighbors"}
        return Source(**{k: v for k, v in saved.items() if k in known} | self.given())

    def each(self, split: Callable[[Any], list[str]]) -> dict[str, "Source"]:
        """Those of the outcomes, if several stand side by side. `split` lists an option's names."""
        lists = {k: split(v) for k in _BY_OUTCOME if (v := getattr(self, k))}
        names = next((lists[role] for role in ("estimate", "z", "t") if role in lists), [""])
        for role, given in lists.items():
            if len(given) not in (1, len(names)):
                raise InputError(
                    f"--{role} has {len(given)} columns, and --estimate {len(names)}. "
                    "Give one for each estimate, in the same order."
                )
        if len(set(names)) < len(names):
            raise InputError("An outcome is named twice. Name each once.")
        if len(names) > 1 and self.outcome:
            raise InputError("With --outcome the table is long, so give one --estimate.")
        chosen: list[Any] = [
            {k: v[j % len(v)] for k, v in lists.items()} for j in range(len(names))
        ]
        return {
            name: replace(self, **own)
            for name, own in zip(names, chosen, strict=True)
            if len(names) > 1
        }

    @once
    def verb(self) -> Callable[..., Fit]:
        used = {
            verb: [name for name in names if name in self.given()] for verb, names in _KINDS.items()
        }
        chosen = [verb for verb, names in used.items() if names] or [shrink]
        if len(chosen) > 1:
            one, other = (used[verb][0].replace("_", "-") for verb in chosen[:2])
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
        given = {
            "x": self.estimate,
            "df": self.df,
            "t": self.t,
            "p": self.p,
            "treated": self.treated,
        }
        return Binomial() if self.verb is shrink_rates else for_estimates(given)

    @property
    def totals(self) -> Choice:
        if self.keep_totals and self.drop_totals:
            raise InputError("Give only one of --keep-totals and --drop-totals.")
        return "keep" if self.keep_totals else "drop" if self.drop_totals else None

    @property
    def wanted(self) -> list[str]:
        """Names to know the header by."""
        given = (v for k, v in self.lasting().items() if k not in _NOT_COLUMNS)
        lists = (value if isinstance(value, list) else [value] for value in given)
        return [name for names in lists for name in names if isinstance(name, str)]
