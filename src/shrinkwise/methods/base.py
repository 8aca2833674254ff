"""What a method must supply. It knows nothing of loss, files or the user's units."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from shrinkwise.distribution import NormalMixture
from shrinkwise.posterior import Posterior, normal_posterior
from shrinkwise.rows.block import Block, Units
from shrinkwise.rows.sample import Sample

NOT_STORED = {"stored": False}  # Marks a field that a saved prior leaves out.


@dataclass(frozen=True)
class Prior:
    """What the rows were shrunk toward, in the user's units."""

    mean: float
    sd: float
    description: str
    coefficients: dict[str, float] = field(default_factory=dict)
    group_sd: float | None = None


class Rule(ABC):
    """A fitted method: it maps any block of rows to their posterior."""

    log_likelihood: float
    #: From 0 to 1: how sure it is that the prior fits these rows, whatever their shape.
    trust: float = 0.0

    @property
    def rows_at_once(self) -> int:
        """As many rows as keep the temporaries of `posterior` in cache."""
        return 1 << 14

    @property
    def interpolates(self) -> bool:
        """Whether quantiles are costly, and smooth in x and se alone, so that a table may serve."""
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

    def distribution(self, block: Block) -> NormalMixture:
        """Each row's whole posterior: by default, the normal with its mean and variance."""
        posterior = self.posterior(block)
        variance = np.maximum(posterior.variance + posterior.fit_variance, 0)
        return NormalMixture.single(block.x + posterior.shift, np.sqrt(variance))

    def notes(self, sample: Sample) -> list[str]:
        """What a user should distrust about this fit."""
        return []


class Method(ABC):
    """A way to fit a rule to a sample of at least three rows."""

    name: ClassVar[str]
    uses_size: ClassVar[bool] = False

    def center(self, rows: int, given: float | None) -> float | None:
        """The value to shrink toward, or None to fit it."""
        return given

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
    def note(self) -> str:
        return f"These are the raw values: {self.reason}."

    def notes(self, sample: Sample) -> list[str]:
        return [self.note]
