"""The atoms that a mixture prior is made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shrinkwise.core.arrays import Floats, Indices
from shrinkwise.core.runs import Runs
from shrinkwise.likelihoods.interface import Atoms
from shrinkwise.methods.mixture.terms import center_and_spread
from shrinkwise.rows.block import Block

NARROW = 0.25  # In typical se.
ALIKE = 1.5  # In sds of the blur. Merging atoms so near moves a quantile by about 0.01 se.
_AT_CENTER = np.zeros((1, 1))


@dataclass(frozen=True)
class Family:
    """The atoms of u. Runs of atoms, beginning at `starts`, share one fitted weight.

    `shares` are the atoms' fixed shares of their run, and `pseudo` the runs' pseudo-counts.
    `blur` is the variance of detail in the prior that the rows cannot resolve, in typical se².
    The last `pinned` atoms do not follow the spread, nor for counts the centre.
    """

    means: Floats
    variances: Floats
    shares: Floats
    starts: Indices
    pseudo: Floats
    blur: float = 0.0
    pinned: int = 0

    @classmethod
    def untied(
        cls, means: Sequence[float] | Floats, sds: Floats, pseudo: Floats, blur: float
    ) -> "Family":
        return cls(np.asarray(means), sds**2, np.ones(len(sds)), np.arange(len(sds)), pseudo, blur)

    def with_pinned(self, places: Floats, variances: Floats, pseudo: float) -> "Family":
        """With one more run, of pinned atoms in equal shares."""
        return Family(
            np.append(self.means, places),
            np.append(self.variances, variances),
            np.append(self.shares, np.full(len(places), 1 / len(places))),
            np.append(self.starts, len(self.means)),
            np.append(self.pseudo, pseudo),
            self.blur,
            self.pinned + len(places),
        )

    def with_pinned_of(self, other: "Family") -> "Family":
        """With the other's pinned runs."""
        family, ends = self, np.append(other.starts[1:], len(other.means))
        for start, end, pseudo in zip(other.starts, ends, other.pseudo, strict=True):
            if start >= len(other.means) - other.pinned:
                run = slice(start, end)
                family = family.with_pinned(other.means[run], other.variances[run], pseudo)
        return family

    @cached_property
    def _has_places(self) -> bool:
        return bool(self.means.any())

    def at(self, values: Floats, block: Block, mass: Floats) -> Atoms:
        center, spread = center_and_spread(values, block)
        offset = self.means[:, None] * spread if self._has_places else _AT_CENTER
        variance = self.variances[:, None] * spread**2
        if self.pinned:
            still = slice(-self.pinned, None)
            variance[still] = self.variances[still, None]
            if len(offset) == len(variance):
                offset[still] = self.means[still, None]
        return Atoms(center, offset, variance, mass, self.pinned)

    def pool(self, by_component: Floats) -> Floats:
        """Sum the rows of each run. A likelihood may have made several components of each atom."""
        return self._runs(len(by_component)).sums(by_component)

    def spread_out(self, by_run: Floats, components: int | None = None) -> Floats:
        return self._runs(components or len(self.means)).repeated(by_run)

    @cached_property
    def _known_runs(self) -> dict[tuple[str, int], Runs]:
        return {}

    def _runs(self, components: int) -> Runs:
        if (key := ("weights", components)) not in self._known_runs:
            self._known_runs[key] = Runs(self.starts * (components // len(self.means)), components)
        return self._known_runs[key]

    def look_alikes(self, stretched: bool, components: int) -> Runs:
        """The runs of components whose posteriors, once blurred, make about one normal.

        Those are a narrow atom's, whatever the true variance of the noise; and those of its
        neighbours too, unless the atoms are `stretched` apart by the spread of some rows.
        """
        if (key := ("own" if stretched else "alike", components)) not in self._known_runs:
            labels = self._alike(0.0 if stretched else ALIKE * self.blur**0.5)
            labels = np.repeat(labels, components // len(self.means))
            apart = np.append(True, labels[1:] != labels[:-1])  # NaN equals nothing.
            self._known_runs[key] = Runs(np.flatnonzero(apart), components)
        return self._known_runs[key]

    def _alike(self, reach: float) -> Floats:
        """A label for each atom, or NaN. Runs grow outward, so a mirrored table has the same."""
        labels = np.full(len(self.means), np.nan)
        narrow = (self.variances < max(self.blur, NARROW**2)) & (self.variances > 0)
        narrow[(len(narrow) - self.pinned) * self._has_places :] = False
        for side in (1, -1):
            atoms, first = np.flatnonzero(narrow & (side * self.means >= 0))[::side], -reach / 2
            for atom, far in zip(atoms.tolist(), np.abs(self.means[atoms]).tolist(), strict=True):
                first = far if abs(far - first) > reach else first
                labels[atom] = side * max(first, 0)
        return labels
