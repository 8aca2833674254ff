"""Shrink rates that come as successes out of trials."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy.special import expit, logit

from shrinkwise.arrays import Floats, Indices, Mask
from shrinkwise.distribution import Law
from shrinkwise.errors import InputError
from shrinkwise.fitting import FEWEST_ROWS
from shrinkwise.loss.table import LossSums, table_loss
from shrinkwise.methods.base import Prior
from shrinkwise.methods.beta_binomial import BetaBlend, BetaLaw, BetaPrior, Counts, overall_rate
from shrinkwise.methods.structure import reml
from shrinkwise.methods.structure.centers import Centers, fingerprint
from shrinkwise.methods.structure.working import Independent, Layout, leave_out
from shrinkwise.posterior import Posterior
from shrinkwise.posteriors import Posteriors, Shared
from shrinkwise.result import Fit
from shrinkwise.rows.block import Block
from shrinkwise.rows.columns import Columns, refuse_rows
from shrinkwise.rows.design import Covariates, Design
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.source import serial_blas
from shrinkwise.saved import SavedPrior, storable
from shrinkwise.shrinking import design_notes
from shrinkwise.structured import describe_centers
from shrinkwise.summary import Summary, count_rows

NAME = "beta-binomial"


@storable
@dataclass(frozen=True)
class RateModel:
    """`centers` are on the logit scale, and `spread` is the working model's about them."""

    blend: BetaBlend
    size_origin: float
    size_unit: float
    centers: Centers | None = None
    spread: float = 0.0


@dataclass(frozen=True)
class RatePosteriors(Posteriors):
    mean: Floats
    variance: Floats
    common: Shared
    bounds = (0.0, 1.0)

    def law(self, rows: Indices) -> BetaLaw:
        return BetaLaw.matching(self.mean[rows], self.variance[rows])

    def ask(self, question: Callable[[Law], Floats], rows: Indices) -> Floats:
        """Equal counts have equal posteriors, so each is worked out once."""
        _, first, place = np.unique(self.mean[rows] + 1j * self.variance[rows], True, True)
        return super().ask(question, rows[first])[..., place]

    def groups(self, rows: Indices) -> Indices | None:
        return self.common.groups[rows] if self.common.loading.any() else None

    def shared(self, rows: Indices) -> Shared:
        return Shared(*(part[..., rows] for part in vars(self.common).values()))


def shrink_rates(
    successes: Any,
    trials: Any,
    *,
    data: Any = None,
    method: Any = "auto",
    covariates: Any = None,
    categories: Any = None,
    groups: Any = None,
    weights: Any = None,
) -> Fit:
    """Shrink successes/trials under a beta prior. The trials serve as each row's size.

    The loss is on the rate scale. `loss.unbiased` is None, since no estimator of that loss is
    unbiased for binomial counts. The keywords are those of `shrink`; `method` may be a saved prior.
    """
    inputs = Inputs(data)
    k, n = checked_counts(inputs, successes, trials)
    used = n > 0
    rate = np.divide(k, n, out=np.full(len(k), np.nan), where=used)
    columns = Columns(rate, np.ones(len(k)), weights=inputs.optional("weights", weights))
    columns.check(inputs.names | {"x": "rate", "se": "se"})
    given = Covariates.of(inputs, covariates, categories, groups)
    counts = Counts(k, n, 0 * n, 0 * n, 0 * n, used * 1.0)
    working, notes = None, list[str]()
    if isinstance(method, SavedPrior):
        if not isinstance(method.model, RateModel):
            raise InputError("This prior was not fitted to counts. Give it estimates and their se.")
        model, name = method.model, method.name
    elif method in ("auto", NAME):
        with serial_blas():
            (model, working), name = _fit(counts, given), NAME
        if used.sum() < FEWEST_ROWS:
            notes.append(
                f"Under {FEWEST_ROWS} rows: each rate only gets half a success and failure."
            )
    else:
        raise InputError(f"Counts have one method, {NAME}. For {method!r}, give estimates and se.")

    weight = columns.loss_weights(used)
    counts = replace(_placed(counts, model, given), weight=weight)
    posterior = model.blend.posterior(counts)
    estimate, variance = posterior.shift, posterior.variance + posterior.fit_variance
    common = _common(posterior, counts, model, working)
    block = Block(rate, posterior.noise, weight, 0 * n)
    sums = LossSums.of(block, replace(posterior, shift=np.where(used, estimate - rate, 0)))
    loss = table_loss(sums.with_groups(common.loading, common.groups, weight), 1.0, trust=1.0)
    blank = None
    if model.centers is not None:
        blank, about_design = design_notes(model.centers.design, given, len(k))
        notes += about_design
    if not used.all():
        count = count_rows(int(np.sum(~used)))
        notes.append(
            f"{count} with a blank count or no trials: given the prior, and marked as missing."
        )
    prior = (
        method.prior if isinstance(method, SavedPrior) else _prior(model, counts, given, working)
    )
    likelihood = model.blend.log_likelihood(counts.take(used))
    summary = Summary(
        name,
        len(k),
        sums.weight,
        replace(loss, unbiased=None),
        prior,
        likelihood,
        (*notes, *loss.notes),
    )
    columns = replace(columns, se=np.where(used, np.sqrt(posterior.noise), np.nan), size=n)
    posteriors = RatePosteriors(estimate, variance, common)
    return Fit(
        estimate, np.sqrt(variance), summary, posteriors, model, columns, given, inputs, blank
    )


def checked_counts(
    inputs: Inputs, successes: Any, trials: Any, role: str = ""
) -> tuple[Floats, Floats]:
    """A row with a blank becomes 0 out of 0."""
    roles = f"{role}successes", f"{role}trials"
    k, n = inputs.numbers(roles[0], successes), inputs.numbers(roles[1], trials)
    for values, name in zip((k, n), (inputs.names[r] for r in roles), strict=True):
        with np.errstate(invalid="ignore"):
            bad = (values < 0) | (values > 1e15) | (np.abs(values - np.rint(values)) > 1e-6)
        refuse_rows(bad, values, name, "is not a count", "Give whole numbers, not rates.")
    above = f"is above {inputs.names[roles[1]]!r}"
    refuse_rows(k > n, k, inputs.names[roles[0]], above, "Successes cannot exceed trials.")
    blank = np.isnan(k + n)
    if not np.any(n[~blank] > 0):
        raise InputError("No row has both a count of successes and some trials. Check both.")
    return np.where(blank, 0, np.rint(k)), np.where(blank, 0, np.rint(n))


def _fit(counts: Counts, given: Covariates) -> tuple[RateModel, Independent | None]:
    used = counts.trials > 0
    if used.sum() < FEWEST_ROWS:
        jeffreys = BetaPrior(np.array([0, np.log(4)]), 0.0, np.zeros((1, 2)))
        return RateModel(BetaBlend((jeffreys,), np.ones(1)), 0.0, 1.0), None
    logs = np.log(counts.trials[used])
    unit = float(logs.std()) if np.ptp(logs) > 1e-3 else 1e300
    model, working = RateModel(BetaBlend((), np.empty(0)), float(logs.mean()), unit), None
    if given:
        design = Design.of(given, used, intercept=True)
        working = _logit_centers(counts, used, design.matrix(given, len(used)), given)
        centers = Centers.of(working, design, given, fingerprint(counts.successes, counts.trials))
        model = replace(model, centers=centers, spread=float(working.spreads[0]))
    return replace(model, blend=BetaBlend.of(_placed(counts, model, given).take(used))), working


def _linearised(counts: Counts, center: Floats, columns: int) -> tuple[Floats, Floats]:
    """Each rate on the logit scale by its tangent at `center`, and the variance of that.

    A trace of the overall rate, half a success a coefficient in all, keeps a level of zeros finite.
    """
    overall, mean = overall_rate(counts), expit(center)
    extra = 0.5 * columns / (counts.weight.sum() * min(overall, 1 - overall))
    extra = min(extra, 0.05 * float(np.average(counts.trials, weights=counts.weight)))
    rate, slope = (counts.successes + extra * overall) / (counts.trials + extra), mean * (1 - mean)
    return center + (rate - mean) / slope, 1 / ((counts.trials + extra) * slope)


def _logit_centers(counts: Counts, used: Mask, design: Floats, given: Covariates) -> Independent:
    """Quasi-likelihood: the working model, fitted again at its own centres until they settle."""
    groups = None if given.groups is None else given.groups.with_blanks_apart()
    center, spreads = np.full(len(used), logit(overall_rate(counts))), None
    for step in range(100):
        layout = Layout(*_linearised(counts, center, len(design)), used, design, groups)
        working = cast(Independent, reml.fit_spreads(layout, spreads, tolerance=1e-3))
        move, spreads = working.center - center, working.spreads
        if np.max(move**2 / (working.center_variance + 1e-12)) < 1e-3:
            break
        center = np.clip(center + np.clip(move, -1, 1) * (1 if step < 10 else 0.5), -25, 25)
    return working


def _placed(counts: Counts, model: RateModel, given: Covariates) -> Counts:
    """With each row's size, and its centre as the other rows see it."""
    used = counts.trials > 0
    size = np.where(
        used, (np.log(np.maximum(counts.trials, 1)) - model.size_origin) / model.size_unit, 0
    )
    counts = replace(counts, size=size * (model.size_unit < 1e300))
    if model.centers is None:
        return counts
    center, variance = model.centers.predict(given, len(used))
    if fingerprint(counts.successes, counts.trials) == model.centers.table:
        x, noise = _linearised(counts, np.clip(center, -25, 25), len(model.centers.coefficients))
        steering = used if given.groups is None else used & (given.groups.codes >= 0)
        w = np.minimum(steering / (model.spread + noise), 0.98 / variance)
        center, variance = leave_out(center, variance, x, w)
    return replace(counts, offset=center, offset_variance=variance)


def _common(
    posterior: Posterior, counts: Counts, model: RateModel, working: Independent | None
) -> Shared:
    if working is None:
        return Shared.of_factor(posterior.factor)
    mean = posterior.shift
    slope = mean * (1 - mean) / (1 + model.spread * counts.trials * mean * (1 - mean))
    groups = working.layout.groups
    factor = np.vstack([posterior.factor, slope * working.center_factor])
    return Shared(
        factor,
        slope * working.group_loading,
        0 * mean.astype(np.intp) if groups is None else groups,
    )


def _prior(
    model: RateModel, counts: Counts, given: Covariates, working: Independent | None
) -> Prior:
    zero = np.zeros(1)
    typical = Counts(zero, zero, zero, zero + np.median(counts.offset), zero, zero)
    law = model.blend.posterior(typical)
    mean, sd = float(law.shift[0]), float(np.sqrt(law.variance[0]))
    words, coefficients, group_sd = f"One rate, {mean:.4g}.", {}, None
    if working is not None and model.centers is not None:
        coefficients = model.centers.design.coefficients(working.coefficients, 0.0, 1.0)
        group_sd = None if given.groups is None else float(working.spreads[1] ** 0.5)
        words = "On the logit scale: " + describe_centers(
            coefficients, group_sd, given, "one centre."
        )
    words += f" Near {mean:.3g}, true rates seem to spread about their centre with sd {sd:.2g}."
    leader = model.blend.priors[int(model.blend.shares.argmax())]
    if len(leader.values) > 2:
        words += " The prior follows the number of trials."
    if leader.stray:
        words += " A few rates lie far from the rest, and are left nearly as they are."
    return Prior(mean, sd, words, coefficients, group_sd)
