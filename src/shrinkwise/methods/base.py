"""What a method must supply. It knows nothing of loss, files or the user's units."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from shrinkwise.core.arrays import weighted_quantile
from shrinkwise.core.laws import Law
from shrinkwise.core.normal_mixture import NormalMixture
from shrinkwise.core.posterior import Posterior, normal_posterior
from shrinkwise.likelihoods.interface import Likelihood
from shrinkwise.rows.block import Block, Units


@dataclass(frozen=True)
class Sample:
    """What a method fits: a table's usable rows in standard units, summarised if there are many.

    `points.weight` counts the rows behind each point. A given centre is the origin, 0.
    """

    points: Block
    likelihood: Likelihood
    rows: int
    centred: bool
    summarised: bool = False
    #: "given" by the user, the rows' "own", "unusable", or "absent".
    sizes: str = "absent"
    #: The log of the odds that a context gives its own conjugate prior over any other.
    plain_lead: float = 0.0
    #: If they are so many that tables pay: some of the rows, each weighted to stand for the rest.
    pilot: Block | None = None

    @property
    def units(self) -> Units:
        return self.likelihood.units

    @cached_property
    def median_log_se(self) -> float:
        return float(weighted_quantile(self.points.log_se, self.points.weight, 0.5))


@dataclass(frozen=True)
class Prior:
    """What the rows were shrunk toward, in the user's units."""

    mean: float
    sd: float
    #: The description, or what writes it: that takes a tenth of a small fit, and few are read.
    wording: str | Callable[[], str] = field(repr=False, compare=False)
    coefficients: dict[str, float] = field(default_factory=dict)
    group_sd: float | None = None
    #: The sd of each grouping's effects, and of those of pairs, drift and neighbours.
    group_sds: dict[str, float] = field(default_factory=dict)
    #: For counts with context: the spread about a centre c, on the link scale, is the usual one
    #: times exp(a + b·c). Only plans use this (a, b).
    spread_trend: tuple[float, float] = (0.0, 0.0)

    @cached_property
    def description(self) -> str:
        return self.wording if isinstance(self.wording, str) else self.wording()

    def as_plain(self) -> dict[str, Any]:
        """Its figures and its description, for JSON."""
        names = (each.name.replace("wording", "description") for each in fields(Prior))
        return {name: copy(getattr(self, name)) for name in names}


class Rule(ABC):
    """A fitted method: it maps any block of rows to their posterior."""

    #: Of the rows that were fitted, in standard units.
    log_likelihood: float
    #: From 0 to 1: how sure it is that the prior fits these rows, whatever their shape.
    trust: float = 0.0
    #: Whether signs are judged by a prior of their own, which favours the reference.
    favours_null: bool = False

    @property
    def shrinks(self) -> bool:
        """False where the rows were too few, and stay as they are."""
        return True

    @property
    def rows_at_once(self) -> int:
        """As many rows as keep the temporaries of `posterior` in cache."""
        return 1 << 14

    @property
    def interpolates(self) -> bool:
        """Whether quantiles are costly, and smooth in the row, so that a table may serve."""
        return False

    def ready_for(self, sample: Sample) -> "Rule":
        """The same rule, with whatever makes it fast on this table."""
        return self

    def in_full(self) -> "Rule":
        """The same rule without any such shortcut."""
        return self

    @abstractmethod
    def posterior(self, block: Block) -> Posterior: ...

    @abstractmethod
    def prior(self, units: Units) -> Prior | None:
        """None where the rule has no proper prior."""

    def distribution(self, block: Block) -> Law:
        """Each row's whole posterior: by default, the normal with its mean and variance."""
        posterior = self.posterior(block)
        variance = np.maximum(posterior.variance + posterior.fit_variance, 0)
        return NormalMixture.single(block.x + posterior.shift, np.sqrt(variance))

    def log_likelihood_of(self, sample: Sample) -> float:
        """Of other rows, where the rule can tell."""
        return np.nan

    def notes(self, sample: Sample) -> list[str]:
        """What a user should distrust about this fit."""
        return []


class Method(ABC):
    """A way to fit a rule to a sample of at least three rows."""

    name: ClassVar[str]
    #: The names of the likelihoods that it serves.
    likelihoods: ClassVar[tuple[str, ...]] = ("normal",)
    uses_size: ClassVar[bool] = False
    #: Whether it leaves far rows as they are, so that they need not steer the context.
    allows_outliers: ClassVar[bool] = False
    #: Whether its context finds curves and pairs, or is the linear mixed model as it was given.
    finds_structure: ClassVar[bool] = False

    def center(self, rows: int, given: float | None) -> float | None:
        """The value to shrink toward, or None to fit it."""
        return given

    def from_context(self, variance: float, error: float) -> Rule | None:
        """The rule, if the context's own variance about its centres already settles it."""
        return None

    @abstractmethod
    def fit(self, sample: Sample) -> Rule: ...


@dataclass(frozen=True)
class Unshrunk(Rule):
    """The raw values, which are the posterior under a flat prior."""

    reason: str
    log_likelihood: float = float("nan")

    def posterior(self, block: Block) -> Posterior:
        no_fit = np.empty((0, len(block)))
        return normal_posterior(np.zeros(len(block)), block.variance, no_fit, block.variance)

    def prior(self, units: Units) -> None:
        return None

    @property
    def shrinks(self) -> bool:
        return False

    @property
    def note(self) -> str:
        return f"These are the raw values: {self.reason}."

    def notes(self, sample: Sample) -> list[str]:
        return [self.note]
