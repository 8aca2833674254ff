"""What was done about odd rows, and what the context found, in plain words."""

import numpy as np

from shrinkwise.context.design import Design
from shrinkwise.context.regression import Context
from shrinkwise.core.arrays import Mask
from shrinkwise.core.text import count_rows
from shrinkwise.engine.model import Model
from shrinkwise.methods.base import Prior
from shrinkwise.rows.census import Census
from shrinkwise.rows.columns import ROWS_NAMED
from shrinkwise.rows.covariates import Covariates

NAMED_TERMS = 8


def census_notes(census: Census, model: Model) -> list[str]:
    notes = []
    if census.exact:
        notes.append(
            f"{count_rows(census.exact)} with se = 0: kept as exact, with no error, "
            "and left out of the fit."
        )
    if census.exact_zeros:
        notes.append(
            f"{count_rows(census.exact_zeros)} with estimate 0 and se 0: such rows look like "
            "missing values. If they are, blank them."
        )
    if census.missing:
        given = "left blank" if model.rule_prior is None else "given the prior's mean and spread"
        notes.append(
            f"{count_rows(census.missing)} with {model.likelihood.blank_row}: {given}, "
            "marked as missing, and left out of the fit and the loss."
        )
    return notes


def design_notes(design: Design, covariates: Covariates, rows: int) -> tuple[Mask, list[str]]:
    """The rows with a blank covariate or group, and what was done about those and the design."""
    blank, notes = design.blank(covariates, rows), []
    if design.dropped:
        names = ", ".join(map(repr, design.dropped[:5]))
        notes.append(f"Left out, as constant or a combination of other covariates: {names}.")
    if blank.any():
        count = count_rows(int(blank.sum()))
        notes.append(f"{count} with a blank or unseen covariate: marked, and given its average.")
    if covariates.groups is not None and (alone := covariates.groups.codes < 0).any():
        count = count_rows(int(alone.sum()))
        notes.append(f"{count} with a blank group: marked, and each treated as a group of one.")
        blank = blank | alone
    return blank, notes


def outlier_notes(outliers: Mask) -> list[str]:
    rows = np.flatnonzero(outliers)
    if not len(rows):
        return []
    named = ", ".join(str(row + 1) for row in rows[:ROWS_NAMED].tolist())
    named += ", …" * (len(rows) > ROWS_NAMED)
    return [
        f"{count_rows(len(rows))} far from all the rest ({named}): shrunk and counted in the loss, "
        "but left out of the fit of the covariates and groups."
    ]


def unseen_notes(unseen: Mask, covariates: Covariates) -> list[str]:
    groups = covariates.groups
    if groups is None or not (unseen := unseen & (groups.codes >= 0)).any():
        return []
    first = groups.names[groups.codes[unseen][0]]
    return [
        f"{count_rows(int(unseen.sum()))} in groups that the prior has not seen, such as "
        f"{first[:40]!r}: shrunk toward the overall centre."
    ]


def prior_in_context(context: Context, inner: Prior | None) -> Prior:
    """`inner` describes what the context leaves over, at a typical centre."""
    coefficients, group_sd, words = context.coefficients, context.group_sd, []
    link = context.likelihood.link_name
    scale = f" on the {link} scale" if link else ""
    if len(coefficients) > 1:
        terms = [f"{name} {value:.6g}" for name, value in coefficients.items()]
        more = f" and {len(terms) - NAMED_TERMS} more" if len(terms) > NAMED_TERMS else ""
        words.append(
            f"A centre from the covariates{scale}: {', '.join(terms[:NAMED_TERMS])}{more}."
        )
    if context.covariates.groups is not None and group_sd is not None:
        count = len(context.covariates.groups.levels)
        ratio = f", a factor of {np.exp(group_sd):.3g}" if link == "log" else ""
        words.append(
            f"A centre for each of {count:,} groups; "
            f"those spread with sd {group_sd:.3g}{scale}{ratio}."
        )
    if link and inner:
        words.append(
            f"Where that centre is typical: {inner.description[0].lower()}{inner.description[1:]}"
        )
        return Prior(inner.mean, inner.sd, " ".join(words), coefficients, group_sd)
    mean = context.average_center
    words = words or [f"One centre, {mean:.6g}."]
    sd = inner.sd if inner else context.units.unit * float(context.working.spreads[0]) ** 0.5
    words.append(f"The true values seem to spread about it with sd {sd:.3g}.")
    return Prior(mean, sd, " ".join(words), coefficients, group_sd)
