"""From the options and a table's columns to the arguments of a verb."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from shrinkwise.cli.roles import ERROR_COLUMNS, Source
from shrinkwise.core.errors import InputError
from shrinkwise.files.convention import Preferences
from shrinkwise.files.folders import Files
from shrinkwise.files.header import is_number
from shrinkwise.files.kinds import TEXT_TYPES, as_text
from shrinkwise.files.matrix import read_matrix
from shrinkwise.files.read import opened
from shrinkwise.files.survey import Uses
from shrinkwise.files.table import Table
from shrinkwise.rows.areas import Areas
from shrinkwise.rows.frames import STREAMED_CONTEXT
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.known import Recognised, chosen_terms, recognise
from shrinkwise.rows.known_totals import RAW
from shrinkwise.rows.names import columns_are, find_column, source_column
from shrinkwise.rows.ratios import with_scale
from shrinkwise.verbs.counts import shrink_counts
from shrinkwise.verbs.jointly import require_one_scale
from shrinkwise.verbs.means import shrink_means
from shrinkwise.verbs.rates import shrink_rates
from shrinkwise.verbs.shrink import shrink

# The American Community Survey's margins, as in B19013_001M, are at 90%.
_CENSUS_MARGIN = re.compile(r"([BC]\d{5}[A-Z]*|S\d{4}_C\d\d|DP\d\d)_\d{3,4}P?M")
_COUNTS = {shrink_rates: ("successes", "trials"), shrink_counts: ("observed", "exposure")}


@dataclass(frozen=True)
class Assignment:
    """The options, with all that the user left out filled in. `said` tells what that was."""

    source: Source
    columns: tuple[str, ...]
    preferences: Preferences
    found: Recognised | None = None
    said: tuple[str, ...] = ()
    se_of_ratio: bool = False
    #: For outcomes that stand side by side, each one's own.
    outcomes: dict[str, "Assignment"] = field(default_factory=dict)

    @classmethod
    def of(cls, path: Path, source: Source) -> tuple["Assignment", Files]:
        source.verb  # noqa: B018  It refuses options that do not go together.
        files, missing = opened(
            path, source.wanted, source.sheet, source.encoding, source.missing or ()
        )
        own = cls(source, tuple(files.columns), Preferences(source.decimal, missing, source.totals))
        if each := source.each(own.split):
            outcomes = {k: replace(own, source=v)._filled_in() for k, v in each.items()}
            return own._side_by_side(outcomes), files
        if source.noise_correlation and not source.outcome:
            raise InputError(
                "--noise-correlation is that of several outcomes. For rows, give --cov."
            )
        if len(own.split(source.id)) > 1 and not source.outcome:
            raise InputError("--id takes several columns only with --outcome. Give one.")
        return (own._filled_in() if source.verb is shrink and not source.treated else own), files

    def _side_by_side(self, outcomes: dict[str, "Assignment"]) -> "Assignment":
        require_one_scale([own.source.scale for own in outcomes.values()])
        said = dict.fromkeys(sentence for own in outcomes.values() for sentence in own.said)
        source = next(iter(outcomes.values())).source
        return replace(self, source=source, said=tuple(said), outcomes=outcomes)

    @property
    def has_several(self) -> bool:
        return bool(self.outcomes or self.source.outcome)

    @property
    def streams_context(self) -> bool:
        return any(getattr(self.source, name) for name in STREAMED_CONTEXT)

    def _filled_in(self) -> "Assignment":
        source, columns = self.source, self.columns
        ways = source.given().keys() & {*ERROR_COLUMNS, "cov"}
        found, said = recognise(columns, source.estimate, ways), []
        if found:
            roles: dict[str, Any] = {
                "estimate" if k == "x" else k: v for k, v in found.roles.items()
            }
            source, said = replace(source, **roles), found.sentences
        if source.estimate:
            source_column(source.estimate, columns)
        elif not (source.z or source.t):
            raise InputError(
                f"There is no column 'estimate'. {columns_are(columns)} Name one with --estimate; "
                "--help has the options for counts and other kinds of table."
            )
        if not source.given().keys() & {*ERROR_COLUMNS, "cov"}:
            raise InputError(
                "Shrinking needs standard errors. Give --se (a column, or one number for all "
                "rows), --variance, --lower and --upper, --margin, --z, --t, --p, --neglog10p or "
                "--cov; for two arms, --treated and --control; for counts, --successes and "
                "--trials, or --observed and --exposure; for raw observations, --value and --unit. "
                + columns_are(columns)
            )
        if not source.ci_level and _CENSUS_MARGIN.fullmatch((source.margin or "").upper()):
            source = replace(source, ci_level=0.9)
            said.append("Took the margins to be at 90%, as the US Census Bureau's are.")
        return replace(self, source=source, found=found, said=tuple(said))

    def _is_column(self, option: str | None) -> bool:
        """And not one number for all rows."""
        if option is None or find_column(option, self.columns) is not None:
            return option is not None
        try:
            float(option)
        except ValueError:
            return True
        return False

    def split(self, names: list[str] | str | None) -> list[str]:
        """Commas part names, but for those within one."""
        given = [names] if isinstance(names, str) else names or []
        return [part for name in given for part in ([name] if self._has(name) else name.split(","))]

    def _has(self, name: str) -> bool:
        spellings = name, name.removeprefix("log(").removesuffix(")")
        return "," not in name or any(find_column(each, self.columns) for each in spellings)

    @property
    def _by_precision(self) -> bool:
        return self.source.weights == "precision" and not find_column("precision", self.columns)

    @property
    def _raw_totals(self) -> bool:
        return self.source.benchmark == RAW and not find_column(RAW, self.columns)

    def uses(self, numbers: Sequence[str | None] = (), labels: Sequence[str | None] = ()) -> Uses:
        """With these other columns in use too."""
        source, given = self.source, self.source.given()
        others = [own.uses() for own in self.outcomes.values()]
        roles = "estimate", *ERROR_COLUMNS, "df", "size", "value", *sum(_COUNTS.values(), ())
        options = [*map(given.get, roles), *self._arms("treated"), *self._arms("control"), *numbers]
        options += [None if self._by_precision else source.weights]
        options += [source.benchmark_weights, None if self._raw_totals else source.benchmark]
        options += self.found.witness.values() if self.found else []
        named = [
            *self.split(source.id),
            source.outcome,
            source.by,
            source.benchmark_by,
            source.unit,
            self._control_id or None,
            *labels,
        ]
        named += self.split(source.categories) + self.split(source.groups)
        covariates = self.split(source.covariates)
        logged = [n for n in (*named, *covariates) if n and source_column(n, self.columns)[1]]
        summed = [given.get(role) for role in _COUNTS.get(source.verb, ("estimate", "value"))]

        def columns(names: Sequence[str | None]) -> tuple[str, ...]:
            return tuple(dict.fromkeys(source_column(n, self.columns)[0] for n in names if n))

        return Uses(
            numbers=columns(
                [
                    *filter(self._is_column, options),
                    *logged,
                    *(name for own in others for name in own.numbers),
                ]
            ),
            either=columns([*covariates, source.time]),
            labels=columns(named),
            summed=columns([*filter(self._is_column, summed)]),
            apart=next(iter(columns([source.by or source.outcome])), None),
            terms=chosen_terms(self.found, source.terms),
        )

    def _arms(self, role: str) -> list[str]:
        return self.split(getattr(self.source, role))

    @property
    def _control_id(self) -> Any:
        name = self.source.control_id
        return False if name == "none" and not find_column(name, self.columns) else name

    def number(self, table: Table, option: str | None) -> Any:
        """A column, or one number for all rows."""
        if option is None:
            return None
        return table.numbers(option) if self._is_column(option) else float(option)

    def arguments(self, table: Table) -> dict[str, Any]:
        """The verb's keywords, as columns of these rows. Several outcomes' are under `each`."""
        each = {name: own.measurements(table) for name, own in self.outcomes.items()}
        found = ({"each": each} if each else self.measurements(table)) | self.context(table)
        found |= self._known_totals(table)
        return {name: value for name, value in found.items() if value is not None}

    def _known_totals(self, table: Table) -> dict[str, Any]:
        source = self.source
        totals = RAW if self._raw_totals else self.number(table, source.benchmark)
        if source.by and isinstance(totals, float):
            raise InputError("With --by, each table has a total of its own. Give them as a column.")
        return {
            "benchmark": totals,
            "benchmark_weights": self.number(table, source.benchmark_weights),
            "benchmark_by": source.benchmark_by and table.labels(source.benchmark_by),
        }

    def measurements(self, table: Table) -> dict[str, Any]:
        source = self.source
        if source.verb in _COUNTS:
            found = {
                role: self.number(table, getattr(source, role)) for role in _COUNTS[source.verb]
            }
            found["per"] = source.per
        elif source.verb is shrink_means:
            found = {
                "values": self.number(table, source.value),
                "units": table.labels(source.unit or ""),
            }
        else:
            found = self._estimates(table)
        if self._by_precision:
            if not isinstance(found.get("se"), pl.Series):
                raise InputError("--weights precision is 1/se², so it needs a column --se.")
            found["weights"] = 1 / found["se"] ** 2
        else:
            found["weights"] = self.number(table, source.weights)
        return {name: value for name, value in found.items() if value is not None}

    def context(self, table: Table) -> dict[str, Any]:
        source, found = self.source, dict[str, Any]()
        found["covariates"] = {n: table.numbers_or_labels(n) for n in self.split(source.covariates)}
        found["categories"] = {n: table.labels(n) for n in self.split(source.categories)}
        found["groups"] = {n: table.labels(n) for n in self.split(source.groups)} or None
        found["time"] = source.time and table.numbers_or_labels(source.time)
        ids = {name: table.labels(name) for name in self.split(source.id)}
        found["id"] = ids if len(ids) > 1 else next(iter(ids.values()), None)
        found["outcome"] = source.outcome and table.labels(source.outcome)
        found["learner"] = source.learner and _learner(source.learner)
        if source.neighbors:
            found["neighbors"] = pairs = _pairs(source.neighbors)
            if not source.id and source.verb is not shrink_means:
                found["id"] = _areas(table, pairs)
        return found

    def _estimates(self, table: Table) -> dict[str, Any]:
        source = self.source
        alike = source.estimate, source.se, source.lower, source.upper, source.margin
        table.require_one_scale([name for name in alike if name])
        found = {k: self.number(table, getattr(source, k)) for k in (*ERROR_COLUMNS, "df", "size")}
        ends = found.pop("lower"), found.pop("upper")
        found |= {"x": self.number(table, source.estimate), "ci": ends if source.lower else None}
        if self.se_of_ratio:
            found["ratio_se"] = found.pop("se")
        if source.treated:
            for arm in ("treated", "control"):
                found[arm] = tuple(self.number(table, name) for name in self._arms(arm))
            found["control_id"] = self._control_id and table.labels(self._control_id)
        plain = {k: getattr(source, k) for k in ("ci_level", "scale", "measure", "spread")}
        return found | plain | {"cov": source.cov and read_matrix(source.cov)}

    def with_scale(self, table: Table, saved: str | None) -> "Assignment":
        """`table` holds at least the first rows, and `saved` is the scale of a saved prior."""
        if self.source.verb is not shrink:
            return self
        if self.outcomes:
            return self._side_by_side(
                {k: v.with_scale(table, saved) for k, v in self.outcomes.items()}
            )
        inputs, arguments = Inputs(), self._estimates(table)
        if arguments["x"] is not None:
            arguments["scale"] = arguments["scale"] or saved
        witness = self.found.witness if self.found else {}
        columns = {role: table.numbers(name) for role, name in witness.items()}
        settled = with_scale(inputs, arguments, self.found, columns)
        source, said = replace(self.source, scale=settled["scale"]), (*self.said, *inputs.said)
        return replace(self, source=source, said=said, se_of_ratio="ratio_se" in settled)


def _pairs(path: Path) -> pl.DataFrame:
    """As text, so that they match the ids as those were written."""
    files = opened(path, (), None, None, ())[0]
    pairs = Table.whole(files, Uses(), Preferences(totals="keep")).frame
    if all(map(is_number, pairs.columns[:2])):
        raise InputError(f"{str(path)!r} has no header. Add a first line, such as first,second.")
    return pl.DataFrame({column.name: as_text(column).str.strip_chars() for column in pairs[:, :2]})


def _areas(table: Table, pairs: pl.DataFrame) -> pl.Series:
    """The column that the pairs name, or the rows' positions."""
    names = [name for name in table.frame.columns if name not in table.convention.notations]
    flat = [
        table.labels(name)
        for name in names
        if (dtype := table.frame[name].dtype) in TEXT_TYPES or dtype.is_integer()
    ]
    inputs = Inputs(pl.DataFrame({column.name: column for column in flat}) if flat else None)
    inputs.length = len(table.frame)
    column = Areas.of(inputs, pairs, None).column
    return pl.Series("", range(len(table.frame))) if column is None else table.labels(column)


def _learner(name: str) -> Any:
    try:
        from sklearn import ensemble
    except ImportError:
        raise InputError("--learner needs the extra: shrinkwise[sklearn]. Install that.") from None
    if name == "forest":
        return ensemble.ExtraTreesRegressor(100, min_samples_leaf=5, n_jobs=-1)
    return ensemble.HistGradientBoostingRegressor(learning_rate=0.05, max_leaf_nodes=15)
