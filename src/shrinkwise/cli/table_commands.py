"""`shrinkwise shrink` and `apply`."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import polars as pl
from cyclopts import Parameter

from shrinkwise.cli.arguments import Assignment
from shrinkwise.cli.batchwise import Options, Order, obstacles, run_streamed
from shrinkwise.cli.outputs import Outputs
from shrinkwise.cli.parts import AnyPart, JointPart, Part, part_in_words
from shrinkwise.cli.portions import correlation_option, gathered, levels, take
from shrinkwise.cli.progress import busy
from shrinkwise.cli.questions import Questions
from shrinkwise.cli.roles import Source
from shrinkwise.cli.sections import LARGE, MODEL
from shrinkwise.core.arrays import Indices
from shrinkwise.core.errors import InputError, among, cannot_stream
from shrinkwise.core.processes import in_processes
from shrinkwise.files.folders import several_files
from shrinkwise.files.opening import STANDARD_STREAM
from shrinkwise.files.table import Table
from shrinkwise.results.fit import Fit
from shrinkwise.storage.saved import load
from shrinkwise.verbs import jointly
from shrinkwise.verbs import shrink as shrinking
from shrinkwise.verbs.call import for_estimates, saved_scale
from shrinkwise.verbs.counts import shrink_counts
from shrinkwise.verbs.dispatch import shrink_rows
from shrinkwise.verbs.rates import shrink_rates

File = Annotated[Path, Parameter(allow_leading_hyphen=True)]
QUICK_BYTES = 2 << 20
STREAMED_BYTES = 256 << 20  # One file beyond this is streamed, if the options allow.


@Parameter(name="*", group=LARGE)
@dataclass(frozen=True)
class Running:
    """Where the work is done.

    Attributes:
        scheduler: The address of a Dask scheduler whose workers see the same paths.
        in_memory: Read a folder or a pattern whole, for options that cannot stream.
    """

    scheduler: str | None = None
    in_memory: bool = False


NO_COLUMNS, NO_QUESTIONS, SUMMARY_ONLY, HERE = Source(), Questions(), Outputs(), Running()


def shrink(
    file: File,
    /,
    *,
    method: Annotated[str, Parameter(group=MODEL)] = "auto",
    center: Annotated[float | None, Parameter(group=MODEL)] = None,
    reference: Annotated[float | None, Parameter(group=MODEL)] = None,
    null: Annotated[Literal["empirical"] | None, Parameter(group=MODEL)] = None,
    source: Source = NO_COLUMNS,
    questions: Questions = NO_QUESTIONS,
    outputs: Outputs = SUMMARY_ONLY,
    running: Running = HERE,
) -> None:
    """Shrink a table of estimates and report how wrong the result still is.

    ```
    shrinkwise shrink tests.csv --estimate lift --se se -o shrunk.csv
    shrinkwise shrink wards.csv --successes deaths --trials cases --report r.html
    shrinkwise shrink deseq2.csv --discoveries 0.05 -o genes.csv
    ```

    Args:
        file: A text, Parquet or Excel file, packed or not; a folder
            or a pattern, or - for standard input.
        method: auto, james-stein, normal, point-normal, point-laplace, scale-mixture, npmle
            or harmonic. For counts: auto, beta-binomial or poisson-gamma, or npmle.
        center: The value to shrink toward. By default it is fitted.
        reference: What signs and discoveries are judged against: by default 0, and for counts the
            pooled rate.
        null: Fit the centre and scale of the noise from the middle of the z-scores.
    """
    choices = {"method": method, "center": center, "reference": reference, "null": null}
    options = {name: value for name, value in choices.items() if value is not None}
    if source.verb in (shrink_rates, shrink_counts) and (
        unfit := options.keys() & {"center", "null"}
    ):
        raise InputError(
            f"The centre and noise of counts are not chosen. Leave out --{min(unfit)}."
        )
    _run(file, source, lambda _: options, None, questions, outputs, running)


def apply(
    prior: Path,
    file: File,
    /,
    *,
    source: Source = NO_COLUMNS,
    questions: Questions = NO_QUESTIONS,
    outputs: Outputs = SUMMARY_ONLY,
    running: Running = HERE,
) -> None:
    """Shrink new rows with a saved prior. Columns have the names that they had when it was saved.

    Args:
        prior: A file that shrink --save wrote.
        file: The new rows.
    """
    outputs.check(prior, streamed=True)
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

    _run(file, source, options, saved_scale(saved), questions, outputs, running)


def _run(
    file: Path,
    source: Source,
    options: Options,
    scale: str | None,
    questions: Questions,
    outputs: Outputs,
    running: Running,
) -> None:
    """`scale` is that of a saved prior."""
    several = several_files(file)
    paths = several or [file]
    size = sum(each.stat().st_size for each in paths if each.is_file())
    may_stream = (
        bool(several or running.scheduler or size > STREAMED_BYTES) and not running.in_memory
    )
    outputs.check(*paths, *filter(None, [source.cov, source.neighbors]), streamed=may_stream)
    if several and outputs.output and file.resolve() in outputs.output.resolve().parents:
        raise InputError("The output would join the input's folder. Write it elsewhere.")
    if source.learner and outputs.save:
        raise InputError("A learner's fits are not saved, so nor is the prior. Leave out --save.")
    roles, files = Assignment.of(file, source)
    if roles.has_several:
        jointly.refuse_unfit(vars(source) | ({} if source.by else options(None)))
        questions.refuse_for_several()
        if outputs.draws:
            raise InputError("--draws is for one outcome. Leave it out.")
    order = Order(source, options, scale, questions, outputs, f"Shrunk estimates: {file.name}")
    against = obstacles(roles, questions, outputs)
    # These are quicker in memory, and shared controls and the mixed model of observations need it.
    awkward = (
        source.by or source.treated or (source.unit and (source.covariates or source.categories))
    )
    to_folder = outputs.output and not outputs.output.suffix and outputs.output != STANDARD_STREAM
    if awkward and not (
        against or (several and size > STREAMED_BYTES) or running.scheduler or to_folder
    ):
        may_stream = False
    if may_stream and not against:
        run_streamed(files, running.scheduler, roles, order)
        return
    if may_stream and (several or running.scheduler):
        raise cannot_stream(against[0], "If the rows fit in memory, add --in-memory.")
    with busy("Shrinking", size > QUICK_BYTES and outputs.output != STANDARD_STREAM):
        table = Table.whole(files, roles.uses(labels=[questions.select]), roles.preferences)
        roles = roles.with_scale(table, scale)
        parts = _parts(table, roles, order)
        saved = order.saved({p.level: p.fit.saved for p in parts}) if outputs.save else None
        parts = outputs.write(parts, table, source.by, saved, order.title, questions.seed)
    outputs.show(parts, source.by)


def _fit(roles: Assignment, arguments: dict[str, Any], options: dict[str, Any]) -> Fit:
    """The columns of estimates have been understood already, for the table as a whole."""
    if roles.source.verb is shrinking.shrink:
        return shrink_rows(for_estimates(arguments), None, **arguments, **options)
    return roles.source.verb(**arguments, **options)


def _parts(table: Table, roles: Assignment, order: Order) -> list[AnyPart]:
    arguments, by, select = roles.arguments(table), roles.source.by, order.questions.select
    marked, names = None if select is None else table.labels(select), table.names(besides=by)
    said, each = [*roles.said, *table.convention.said], list[_OfLevel]()
    for level, rows in levels(table, by).items():
        with among(level, bool(by)):
            options = correlation_option(roles, rows) | order.options(level)
        own = (
            take(arguments, rows),
            names[rows] if by and names.width else names,
            take(marked, rows),
        )
        each.append(_OfLevel(level, rows, options, *own, said * (not each)))
    return in_processes(partial(_part, roles, order.questions, order.outputs), each)


class _OfLevel(NamedTuple):
    """What one level of --by is fitted from."""

    level: str | None
    rows: Indices
    options: dict[str, Any]
    arguments: dict[str, Any]
    names: pl.DataFrame
    marked: pl.Series | None
    said: list[str]


def _part(roles: Assignment, questions: Questions, outputs: Outputs, portion: _OfLevel) -> AnyPart:
    (level, rows, options, arguments, names, marked, said), coverage = portion, outputs.level
    with among(level, bool(roles.source.by)):
        if roles.has_several:
            joint = jointly.fit_gathered(gathered(dict(arguments), said), **options)
            answers = questions.answer_for_several(joint, coverage)
            return JointPart(level, joint.summary, joint, rows, answers)
        fit = _fit(roles, arguments, options).with_reading(said)
        fit = fit.worked_out(coverage) if outputs.output else fit
        if fit.inputs.frame is not None:  # One row a unit.
            names = fit.inputs.frame.to_native()[:, :1]
        part = Part(level, fit, rows, names, questions.answer(fit, names, marked, coverage))
        return part if outputs.json else replace(part, words=part_in_words(part, coverage))
