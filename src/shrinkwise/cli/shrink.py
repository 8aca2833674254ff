"""`shrinkwise shrink`."""

import json as json_module
import sys
from pathlib import Path
from typing import Annotated

import polars as pl
from cyclopts import Parameter

from shrinkwise import shrinking
from shrinkwise.errors import InputError, tail_probability
from shrinkwise.files.read import Table, read_table
from shrinkwise.files.write import STANDARD_STREAM, check_destination, write_table
from shrinkwise.report.terminal import print_leading_rows
from shrinkwise.rows.inputs import unused_name


def shrink(
    file: Path,
    /,
    *,
    estimate: str = "estimate",
    se: str | None = None,
    method: str = "auto",
    center: float | None = None,
    size: str | None = None,
    level: float = 0.95,
    output: Annotated[
        Path | None, Parameter(name=["--output", "-o"], allow_leading_hyphen=True)
    ] = None,
    json: bool = False,
) -> None:
    """Shrink a table of estimates and report how wrong the result still is.

    Args:
        file: A CSV or Parquet file.
        estimate: The column of estimates.
        se: The column of standard errors, or one number for all rows. By default, the column se.
        method: auto, james-stein, normal, point-normal, point-laplace, scale-mixture, npmle
            or harmonic.
        center: The value to shrink toward. By default it is fitted.
        size: The column of sample sizes. The centre and spread of the effects may then follow it.
        level: The level of all intervals.
        output: Write the input's columns, then shrunk, sd, lower, upper and lfsr, to this CSV or
            Parquet file, or as CSV to standard output (-).
        json: Print the summary as JSON.
    """
    tail_probability(level)
    if output is not None:
        check_destination(output, file)
    table = read_table(file)
    x, errors = table.numbers(estimate), _standard_errors(table, se)
    sizes = None if size is None else table.numbers(size)
    fit = shrinking.shrink(x, errors, method=method, center=center, size=sizes)
    if output is not None:
        added = [
            pl.Series(unused_name(name, table.frame.columns), values, nan_to_null=True)
            for name, values in fit.to_columns(level).items()
        ]
        write_table(table.frame.with_columns(added), output)
    stream = sys.stderr if output == STANDARD_STREAM else sys.stdout
    if json:
        print(json_module.dumps(fit.summary.to_dict(level), indent=2), file=stream)
    else:
        print(fit.summary.text(level), end="\n\n", file=stream)
        print_leading_rows(
            fit, table.labels(besides=list(fit.inputs.names.values())), level, stream
        )


def _standard_errors(table: Table, se: str | None) -> pl.Series | float:
    if se is None and table.find("se") is None:
        raise InputError(
            "Shrinking needs standard errors. Name their column with --se COLUMN, or give one "
            f"number for all rows, as in --se 1. The columns are {table.frame.columns}."
        )
    if se is None or table.find(se) is not None:
        return table.numbers(se or "se")
    try:
        return float(se)
    except ValueError:
        return table.numbers(se)
