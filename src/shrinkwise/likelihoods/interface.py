"""What a likelihood must supply. It knows no method, and no model of the context.

Priors and context live on a link scale: the value itself for estimates, the logit of a rate, the
logarithm of a Poisson mean. There a prior is a mixture of atoms, each with a place and a variance,
and each likelihood reads an atom as its own conjugate law.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from shrinkwise.core.arrays import Floats, Indices, PerRow
from shrinkwise.core.laws import Law
from shrinkwise.core.posterior import Posterior
from shrinkwise.core.runs import Runs
from shrinkwise.rows.block import Block, Units
from shrinkwise.rows.cells import Cells
from shrinkwise.rows.census import Census
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.inputs import Inputs

LEAST_LOG_DENSITY = -300  # Keeps products clear of subnormal numbers, which are slow.
WIDEST_RATIO = 1e25  # Eighth powers of standard values must not overflow.
AS_GIVEN = Units(0.0, 1.0)


class Atoms(NamedTuple):
    """Atom k of row i lies at center[i] + offset[k, i]. An axis of length 1 stands for all.

    The last `pinned` atoms of counts lie at their offset whatever the row's centre and context.
    """

    center: Floats
    offset: Floats
    variance: Floats
    mass: Floats
    pinned: int = 0


class Response(NamedTuple):
    """A posterior under a known prior, and how it would follow that prior's parameters.

    `by_mass` is the change in each estimate with each component's log mass, and `by_place` that
    with the centre and then, if asked for, the log spread; both are to be multiplied by `scale`.
    The other two are the changes in weight × variance: summed over the rows, and row by row.
    """

    posterior: Posterior
    scale: Any
    by_mass: Floats
    by_place: list[Any]
    variance_by_mass: Floats
    variance_by_place: list[Any]


class Uncertainty(NamedTuple):
    """What is not known of a fitted prior, at some rows. Each is worked out only if asked for."""

    #: The variance that it adds to each estimate.
    of_estimates: Callable[[], Floats]
    #: The covariance of each row's centre and log spread, as an array (2, 2, rows).
    of_places: Callable[[], Floats]
    #: Of so many components, those that the prior's blur leaves too alike to keep apart.
    look_alikes: Callable[[int], Runs] = lambda size: Runs(np.arange(size), size)


CERTAIN = Uncertainty(lambda: np.zeros(1), lambda: np.zeros((2, 2, 1)))


class Update(ABC):
    """Bayes's rule for each atom at each row, as arrays of shape (components, rows).

    An atom may be several components in a run. `density` is mass × marginal density, divided in
    each row by exp(`log_scale`) so that none underflows.
    """

    density: Floats
    log_scale: Floats

    @abstractmethod
    def derivatives(self, share: Floats, spread: bool) -> tuple[list[Floats], list[Floats]]:
        """Of the log marginals in the centre c and, if `spread`, in the log spread s.

        The first derivatives are each component's. The second are averaged by `share`, in the
        order cc, cs, ss.
        """

    @abstractmethod
    def respond(self, places: int) -> Response:
        """With that many of the responses to the centre and the spread. It uses the update up."""

    def moves_by_mass(self) -> Floats:
        """Only the change in each estimate with each component's log mass."""
        response = self.respond(0)
        return response.scale * response.by_mass

    @abstractmethod
    def law(self, blur: float, uncertainty: Uncertainty, point_mass: bool) -> Law:
        """The components' posteriors, widened by the prior's `blur` and the fit's uncertainty.

        With `point_mass`, an atom of no width stays exact.
        """


@dataclass(frozen=True)
class Cavity(PerRow):
    """Each row as the others see it, on the link scale: residual = u + N(0, noise).

    Given u, θ = base + gain·u + N(0, rest). If the context moves the variance of u, that is about
    `spread` × `scatter`.
    """

    center: Floats
    center_variance: Floats
    residual: Floats
    noise: Floats
    base: Floats
    gain: Floats
    rest: Floats
    spread: float = 0.0
    scatter: Any = 1.0

    @classmethod
    def about(
        cls, center: Floats, center_variance: Floats, x: Floats, variance: Floats
    ) -> "Cavity":
        """For independent noise. A missing row has infinite variance."""
        gain, noise = 1 / (1 + center_variance / variance), variance + center_variance
        base = np.where(np.isfinite(variance), center_variance / noise * x, 0) + gain * center
        return cls(center, center_variance, x - center, noise, base, gain, gain * center_variance)


@dataclass(frozen=True)
class Lift(PerRow):
    """θ = base + gain·u + N(0, rest_sd²) in the user's units, where the method shrinks u."""

    base: Any = 0.0
    gain: Any = 1.0
    rest_sd: Any = 0.0


class Split(NamedTuple):
    """Rows with part of their information, and an independent estimate from the rest."""

    kept: Columns
    held: Floats
    held_variance: Floats


@dataclass(frozen=True)
class Likelihood(ABC):
    """`units` are set by `prepare`."""

    units: Units = AS_GIVEN

    name: ClassVar[str]
    #: For messages: what the user gives, a row with it and one without, and what is assumed.
    given: ClassVar[str]
    whole_row: ClassVar[str]
    blank_row: ClassVar[str]
    assumption: ClassVar[str]
    #: Why rows may vary less than their noise should make them.
    too_noisy: ClassVar[str]
    #: The name of the link scale; empty where it is the user's own.
    link_name: ClassVar[str] = ""
    #: What to call the two columns of a table of counts.
    count_names: ClassVar[tuple[str, ...]] = ()
    size_name: ClassVar[str] = "size"
    has_unbiased_loss: ClassVar[bool] = True
    #: Along each axis of the `chart`, about the width of a posterior's narrowest feature.
    chart_steps: ClassVar[tuple[float, ...]]

    @property
    def bounds(self) -> tuple[float, float]:
        return -np.inf, np.inf

    @abstractmethod
    def read(self, inputs: Inputs, **arguments: Any) -> tuple[Columns, Floats | None]:
        """Checked columns from a verb's arguments, and the covariance of their errors if any."""

    def adopting(self, saved: "Likelihood") -> "Likelihood":
        """What serves these rows under a prior that was fitted with `saved`, of the same name."""
        return saved

    def moderate(self, columns: Columns) -> tuple["Likelihood", Columns]:
        """Learn from the whole table how noisy each row is, where that is not given."""
        return self, columns

    @abstractmethod
    def prepare(self, census: Census, center: float | None) -> Self:
        """With the units of this table. A given centre becomes the origin."""

    def recentred(self, points: Block) -> Self:
        """With an origin in the bulk of the points, if outliers have put it far from there."""
        return self

    @abstractmethod
    def standardise(self, columns: Columns) -> Block:
        """Usable rows in standard units."""

    @abstractmethod
    def standardise_all(self, columns: Columns, log_se: float, prior_sd: float) -> Block:
        """The others too, as rows of that `log_se` that carry no information."""

    @abstractmethod
    def compress(self, block: Block) -> Cells: ...

    @abstractmethod
    def points(self, cells: Cells) -> Block: ...

    @abstractmethod
    def chart(self, block: Block, sized: bool) -> tuple[Indices | None, Floats]:
        """Each row's sheet, if there are several, and coordinates in which posteriors are smooth.

        A row that carries no information lies far from all others.
        """

    @abstractmethod
    def charted(self, sheet: int, places: Floats, like: Block) -> Block:
        """The rows at these places."""

    @abstractmethod
    def guide(self, block: Block, mean: Any, variance: Any) -> tuple[Floats, Floats]:
        """A rough posterior mean and sd under a prior with these moments."""

    def noise_sd(self, block: Block, values: Floats) -> Floats:
        """The se of rows with these true values."""
        return np.sqrt(block.variance)

    @property
    def arrays_per_atom(self) -> int:
        """The memory that `update` takes, against that for estimates."""
        return 1

    @abstractmethod
    def typical_row(self, points: Block, log_se: float) -> tuple[Block, float]:
        """A row of that `log_se` that carries no information; and the se that it would have."""

    def distinct(
        self, columns: Columns, rows: slice | Indices = slice(None)
    ) -> tuple[Indices, Indices] | None:
        """Where many of these rows are equal: one of each kind, and each row's place among them."""
        return None

    @abstractmethod
    def update(self, block: Block, atoms: Atoms) -> Update: ...

    @abstractmethod
    def evened(self, columns: Columns) -> tuple[Floats, Floats]:
        """Raw values and their se on a scale where se does not follow θ."""

    @abstractmethod
    def linearised(
        self, columns: Columns, center: Floats | None, steadying: float
    ) -> tuple[Floats, Floats]:
        """Raw values and their se on the link scale, by its tangent at `center`."""

    def steadying(self, columns: Columns, coefficients: int) -> float:
        """The size of a typical pseudo-row, added to each row to keep the centres finite."""
        return 0.0

    @property
    def overall_link(self) -> float:
        """The place of the table as a whole on the link scale."""
        return self.units.origin

    def usual_reference(self, census: Census) -> float:
        """What signs are judged against unless the user says."""
        return 0.0

    def total_weights(self, columns: Columns) -> Floats | None:
        """The weights by which the values add up to a count of events, if they do."""
        return None

    def closest_packing(self, points: Block) -> Floats | None:
        """The highest mean of exp(−z²/2) about any centre that each row's noise allows."""
        return None

    def log_jacobian(self) -> float:
        """What a change from standard units takes off each row's log-likelihood."""
        return 0.0

    def to_link(self, values: Floats) -> Floats:
        """From the user's units, held a little inside any bounds."""
        return values

    def link_slope(self, center: Floats) -> Any:
        """∂θ/∂link, in the user's units."""
        return 1.0

    @property
    def link_origin(self) -> float:
        """What to add to the link scale to show it to the user."""
        return 0.0

    @abstractmethod
    def about(self, columns: Columns, cavity: Cavity, units: Units) -> tuple[Columns, Lift]:
        """The rows as a method should see them in their context, and the way back to θ."""

    @abstractmethod
    def split(self, columns: Columns, share: float, rng: np.random.Generator) -> Split:
        """Hold back this share of each row's information."""

    @abstractmethod
    def measurement(self, columns: Columns) -> tuple[Floats, Floats]:
        """Raw values with unbiased estimates of their variances; NaN where there is none."""

    def doubt(self, columns: Columns) -> Any:
        """The share of each row's loss that the estimate without a prior may miss."""
        return 0.0
