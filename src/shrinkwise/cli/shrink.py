"""`shrinkwise shrink`, `apply` and `check`."""

from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import polars as pl
from cyclopts import Parameter

from shrinkwise import checking
from shrinkwise.arrays import Indices
from shrinkwise.cli.outputs import Outputs, Part
from shrinkwise.cli.questions import Questions
from shrinkwise.cli.source import Names, Source, column_or_number, take
from shrinkwise.errors import InputError
from shrinkwise.files.table import Table
from shrinkwise.means import shrink_means
from shrinkwise.rates import shrink_rates
from shrinkwise.saved import SavedPrior, load
from shrinkwise.separately import among, split_rows
from shrinkwise.summary import printable

File = Annotated[Path, Parameter(allow_leading_hyphen=True)]
NO_COLUMNS, NO_QUESTIONS, SUMMARY_ONLY = Source(), Questions(), Outputs()


def shrink(
    file: File,
    /,
    *,
    method: str = "auto",
    center: float | None = None,
    source: Source = NO_COLUMNS,
    questions: Questions = NO_QUESTIONS,
    outputs: Outputs = SUMMARY_ONLY,
) -> None:
    """Shrink a table of estimates and report how wrong the result still is.

    Args:
        file: A CSV, TSV, gzip, Parquet or xlsx file, or - for standard input.
        method: auto, james-stein, normal, point-normal, point-laplace, scale-mixture, npmle
            or harmonic.
        center: The value to shrink toward. By default it is fitted.
    """
    if center is not None and source.verb is shrink_rates:
        raise InputError("The centre of rates is always fitted. Leave out --center.")
    options = {"method": method} | ({} if center is None else {"center": center})
    _run(file, source, lambda _: options, questions, outputs)


def apply(
    prior: Path,
    file: File,
    /,
    *,
    source: Source = NO_COLUMNS,
    questions: Questions = NO_QUESTIONS,
    outputs: Outputs = SUMMARY_ONLY,
) -> None:
    """Shrink new rows with a saved prior. Columns have the names that they had when it was saved.

    Args:
        prior: A file that shrink --save wrote.
        file: The new rows.
    """
    outputs.check(prior)
    saved = load(prior)
    source = source.over(saved.options)

    def options(level: str | None) -> dict[str, Any]:
        if not isinstance(saved.model, dict):
            return {"method": saved}
        if not source.by or (level or "") not in saved.model:
            raise InputError(
                f"The file holds priors for {list(saved.model)} only. Fit these rows anew."
            )
        return {"method": saved.model[level or ""]}

    _run(file, source, options, questions, outputs)


def _levels(table: Table, by: str | None) -> dict[str | None, Indices]:
    if by is None:
        return {None: np.arange(len(table.frame))}
    return split_rows(table.labels(by).cast(pl.String), None)


def _run(
    file: Path,
    source: Source,
    options: Callable[[str | None], dict[str, Any]],
    questions: Questions,
    outputs: Outputs,
) -> None:
    outputs.check(file, *([source.cov] if source.cov else []))
    table = source.read(file)
    arguments, parts = source.arguments(table), []
    marked = None if questions.select is None else table.labels(questions.select)
    for level, rows in _levels(table, source.by).items():
        with among(level, bool(source.by)):
            fit = source.verb(**take(arguments, rows), **options(level))
            names = table.names(besides=source.by)
            names = (
                fit.inputs.frame.to_native()[:, :1]
                if fit.inputs.frame
                else names[rows]
                if source.by and names.width
                else names
            )
            answers = questions.answer(fit, names, take(marked, rows), outputs.level)
        parts.append(Part(level, fit, rows, names, answers))
    saved = parts[0].fit.saved
    if source.by:
        saved = SavedPrior(saved.method, None, {part.level or "": part.fit.saved for part in parts})
    saved = replace(saved, options=source.lasting())
    outputs.write(parts, table, source.by, saved, f"Shrunk estimates: {file.name}", questions.seed)
    outputs.show(parts, source.by)


def check(
    file: File,
    /,
    *,
    second: str | None = None,
    second_se: str | None = None,
    second_trials: str | None = None,
    methods: Names = None,
    seed: int = 0,
    json: bool = False,
    source: Source = NO_COLUMNS,
) -> None:
    """Score methods against a second measurement, or by thinning, beside the loss each predicted.

    Args:
        file: The table.
        second: The column of an independent second measurement: estimates, or successes.
        second_se: Its standard errors, or one number (0 for the truth). By default, the first's.
        second_trials: For rates, the trials of the second measurement.
        methods: The methods to score.
        seed: The seed of the thinning.
        json: Print the scores as JSON.
    """
    table = source.read(file)
    arguments, later = source.arguments(table), column_or_number(table, second)
    verb: Callable[..., checking.Check] = checking.check
    if source.verb is shrink_rates:
        verb = checking.check_rates
        arguments |= {
            "second_successes": later,
            "second_trials": column_or_number(table, second_trials),
        }
    elif source.verb is shrink_means:
        verb = checking.check_means
        if second:
            raise InputError("Raw observations are checked by thinning. Leave out --second.")
    else:
        arguments |= {"second": later, "second_se": column_or_number(table, second_se)}
    chosen = {"methods": ",".join(methods).split(",")} if methods else {}
    results = {}
    for level, rows in _levels(table, source.by).items():
        with among(level, bool(source.by)):
            results[level] = verb(**take(arguments, rows), **chosen, rng=abs(seed))
    if json:
        tables = [{"by": level} | asdict(result) for level, result in results.items()]
        Outputs().show_json({"tables": tables} if source.by else asdict(results[None]))
        return
    print(
        printable(
            "\n\n".join(
                f"{source.by} = {k}: " * bool(source.by) + repr(v) for k, v in results.items()
            )
        )
    )
    if len(results) > 1:
        ratios = np.mean(
            [[s.over_raw for s in result.scores] for result in results.values()], axis=0
        )
        means = (
            f"{s.method} {ratio:.3f}"
            for s, ratio in zip(results[level].scores, ratios, strict=True)
        )
        print(f"\nLoss over raw, averaged over the tables: {', '.join(means)}")
