"""What a context is made of, and how it reads rows: those that it was fitted to, and new ones."""

from dataclasses import dataclass, field, replace

import numpy as np

from shrinkwise.context.curves import Curve, Knots
from shrinkwise.context.design import Design
from shrinkwise.core.arrays import Floats, Indices, Mask, sums_by
from shrinkwise.core.errors import InputError
from shrinkwise.core.threads import once
from shrinkwise.rows.covariates import Covariates
from shrinkwise.rows.labels import Labels

SHIFT = 31  # A node's key holds two codes, or a code and a time.
BLANK = 1 << 30  # Codes from here on are those of single rows with a blank label.
TICKS = 4096  # Into which the fitted span of time is cut.
NEARBY = "neighbors"
CLOSENESS = 0.99  # The share of its neighbours' mean that an area's effect is expected to be.


@dataclass(frozen=True)
class Component:
    """Effects with one variance, of which each row has one. `kind` says what they belong to:

    - "groups": each level of one or two `labels`, which name groupings or categories;
    - "slopes": each level's slope on `covariate`;
    - "drift": each level at each time, to `grain` ticks, correlated as exp(−ticks/`reach`);
    - "neighbors": each area, as a conditional autoregression.
    """

    kind: str
    labels: tuple[str, ...] = ()
    covariate: str | None = None
    reach: float = 0.0
    grain: int = 1

    @property
    def name(self) -> str:
        if self.kind == "drift":
            pace = "quick drift" if self.reach < TICKS else "drift"
            return f"{pace} of {self.labels[0]}" if self.labels else f"common {pace}"
        return " × ".join(filter(None, (*self.labels, self.covariate))) or self.kind


@dataclass(frozen=True)
class Clock:
    name: str
    dated: bool
    origin: float
    tick: float


@dataclass(frozen=True)
class Atlas:
    """`pairs` index `names`. `column` is where the rows' areas were found, if in a column."""

    names: list[str]
    pairs: Indices
    column: str | None


@dataclass(frozen=True)
class Structure:
    """Its variances are those of the residuals, components, `shrunk` covariates and curves.

    `groupings` lists each one's levels as they were fitted.
    """

    design: Design
    groupings: dict[str, list[str]] = field(default_factory=dict)
    clock: Clock | None = None
    atlas: Atlas | None = None
    knots: dict[str, Knots] = field(default_factory=dict)
    components: tuple[Component, ...] = ()
    shrunk: tuple[str, ...] = ()
    curves: tuple[Curve, ...] = ()

    @classmethod
    def of(cls, design: Design, covariates: Covariates, used: Mask, flexible: bool) -> "Structure":
        """The linear mixed model. One that is `flexible` shrinks its slopes and can take curves."""
        groupings = {name: labels.names for name, labels in covariates.groupings.items()}
        components = [Component("groups", (name,)) for name in groupings]
        clock, atlas = None, None
        if times := covariates.time:
            moments = np.unique(times.values[used & ~np.isnan(times.values)])
            if len(moments) < 2:
                raise InputError(f"Column {times.name!r} has one time only, so nothing can drift.")
            clock = Clock(
                times.name, times.dated, float(moments[0]), float(np.ptp(moments)) / TICKS
            )
            components += _drifts(tuple(groupings)[:1], len(moments), flexible)
        if areas := covariates.areas:
            if not areas.names:
                raise InputError(
                    "`id` names the rows' areas, so it goes with `neighbors`. Give those."
                )
            atlas = Atlas(areas.names, areas.pairs, areas.column)
            components.append(Component("neighbors"))
        numbers = {f.covariate for f in design.features if f.level is None and flexible} - {NEARBY}
        knots = {
            name: Knots.of(column[used & ~np.isnan(column)])
            for name, column in covariates.columns.items()
            if name in numbers and isinstance(column, np.ndarray)
        }
        shrunk = tuple(dict.fromkeys(f.covariate for f in design.features if flexible))
        return cls(design, groupings, clock, atlas, knots, tuple(components), shrunk)

    @property
    def parts(self) -> list[Component | str | Curve]:
        """What each variance but the first belongs to."""
        return [*self.components, *self.shrunk, *self.curves]

    def columns_of(self, part: Component | str | Curve) -> set[str]:
        """The pieces of context, as the user knows them, that a part is made from."""
        if not isinstance(part, Component):
            return {part} if isinstance(part, str) else set(part.covariates)
        own = {"drift": self.clock and self.clock.name, "neighbors": NEARBY}.get(part.kind)
        return {name for name in (*part.labels, part.covariate, own) if name}

    @property
    def predictors(self) -> list[str]:
        """The groupings and covariates that may have curves and pairs."""
        shrunk = (name for name in self.shrunk if name in self.knots or name in self.design.levels)
        return list(dict.fromkeys([*self.groupings, *shrunk]))

    def with_parts(self, parts: list[Component | str | Curve]) -> "Structure":
        return replace(
            self,
            components=tuple(part for part in parts if isinstance(part, Component)),
            shrunk=tuple(part for part in parts if isinstance(part, str)),
            curves=tuple(part for part in parts if isinstance(part, Curve)),
        )


def _drifts(labels: tuple[str, ...], moments: int, flexible: bool) -> list[Component]:
    """A slow one, which is nearly a random walk; and, over many times, one that soon fades."""
    reaches = [2.0 * TICKS, *[TICKS / moments**0.5] * (moments >= 6)]
    common = [Component("drift", reach=reaches[0], grain=16)] * bool(labels and flexible)
    return [Component("drift", labels, reach=reach) for reach in reaches] + common


@dataclass(frozen=True)
class Coded:
    """Some rows as a structure reads them."""

    structure: Structure
    covariates: Covariates
    rows: int
    #: Whether rows with a blank label share one key, which must then be given no weight.
    blanks_together: bool = False

    def __post_init__(self) -> None:
        structure, covariates = self.structure, self.covariates
        for name, fitted, given in (
            ("groups", structure.groupings, covariates.groupings),
            ("time", structure.clock, covariates.time),
            ("neighbors", structure.atlas, covariates.areas),
        ):
            if bool(fitted) != bool(given):
                remedy = "Pass that again." if fitted else "Leave that out, or fit it anew."
                raise InputError(
                    f"The prior was fitted with{'out' * (not fitted)} {name}. {remedy}"
                )
        several = max(len(structure.groupings), len(covariates.groupings)) > 1
        if several and structure.groupings.keys() != covariates.groupings.keys():
            raise InputError(
                f"The prior was fitted with the groups {list(structure.groupings)}. Pass those."
            )
        if structure.clock and covariates.time and structure.clock.dated != covariates.time.dated:
            kind = "dates" if structure.clock.dated else "numbers"
            raise InputError(f"The prior was fitted with {kind} for time. Pass {kind} again.")

    @once
    def codes(self) -> dict[str, Indices]:
        """Of each grouping and category. A blank is −1, and a new level follows the fitted ones."""
        structure, given = self.structure, self.covariates.groupings
        codes = {
            name: _extended(column, structure.design.levels[name])[0]
            for name, column in self.covariates.columns.items()
            if isinstance(column, Labels) and name in structure.design.levels
        }
        for name, levels in structure.groupings.items():
            codes[name] = _extended(given.get(name) or next(iter(given.values())), levels)[0]
        return codes

    @once
    def atlas(self) -> tuple[Indices, Indices, list[str]]:
        """Each row's area; the pairs that were fitted or given now; and the areas' names."""
        fitted, areas = self.structure.atlas, self.covariates.areas
        assert fitted is not None and areas is not None
        named = Labels(np.array(areas.names, dtype=object), np.arange(len(areas.names)))
        places, names = _extended(named, fitted.names)
        codes, names = _extended(areas.labels, names)
        pairs = np.sort(np.hstack([fitted.pairs, places[areas.pairs]]), axis=0)
        return codes, np.unique(pairs[:, pairs[0] != pairs[1]], axis=1), names

    def effects(self, component: Component) -> tuple[Indices, Floats, Mask]:
        """Each row's key, the weight of that effect in it, and whether it lacks a label."""
        none = np.zeros(self.rows, dtype=np.int64)
        first, second = [*(self.codes[name] for name in component.labels), none, none][:2]
        weights = np.ones(self.rows)
        if component.kind == "neighbors":
            first = self.atlas[0]
        elif component.kind == "slopes":
            weights = self._waves(component.covariate or "", 1)[0]
        elif component.kind == "drift":
            clock, times = self.structure.clock, self.covariates.time
            assert clock is not None and times is not None
            ticks = np.rint((times.values - clock.origin) / (clock.tick * component.grain))
            ticks = np.clip(ticks * component.grain, -BLANK, BLANK - 1) + BLANK
            second = np.nan_to_num(ticks, nan=-1).astype(np.int64)
        blank = (first < 0) | (second < 0)
        keys, alone = (first << SHIFT) + second, np.flatnonzero(blank)
        keys[alone] = (BLANK + alone * (not self.blanks_together)) << SHIFT
        return keys, weights, blank

    def prior(self, component: Component, keys: Indices) -> tuple[Indices, Floats, Floats]:
        """The precision of effects with these sorted keys: pairs, their entries, the diagonal."""
        if component.kind == "neighbors":
            pairs = self.atlas[1]
            degree = np.maximum(np.bincount(pairs.ravel(), minlength=len(keys)), 1).astype(float)
            return pairs, np.full(pairs.shape[1], -CLOSENESS), degree
        if component.kind != "drift":
            return np.zeros((2, 0), dtype=np.intp), np.empty(0), np.ones(len(keys))
        earlier = np.flatnonzero(np.diff(keys >> SHIFT) == 0)
        gaps = np.diff(keys)[earlier] / component.reach
        pairs, extra = np.array([earlier, earlier + 1]), 1 / np.expm1(np.minimum(2 * gaps, 600))
        diagonal = 1 + sums_by(pairs.ravel(), np.tile(extra, 2), len(keys))
        return pairs, -np.exp(-gaps) * (1 + extra), diagonal

    def _waves(self, covariate: str, count: int) -> Floats:
        if covariate in self.structure.knots:
            values = np.asarray(self.covariates.columns[covariate])
            return self.structure.knots[covariate].cosines(values, count)
        codes = self.codes[covariate]
        return (codes == np.arange(count)[:, None]) - ((codes >= 0) & (codes < count)) / count

    def _trend(self, covariates: tuple[str, ...], terms: int) -> Floats:
        if terms == 1:
            return np.ones((1, self.rows))
        knots = self.structure.knots[covariates[0]]
        values = knots.within(np.asarray(self.covariates.columns[covariates[0]]))
        return np.array([np.ones(self.rows), (values - knots.blank) / np.ptp(knots.values)])

    def _functions(self, covariates: tuple[str, ...], waves: tuple[int, ...]) -> Floats:
        one, *other = map(self._waves, covariates, waves)
        return (one[:, None] * other[0]).reshape(-1, self.rows) if other else one

    def curve(self, curve: Curve) -> Floats:
        """Its functions, as an array (functions, rows)."""
        trend = self._trend(curve.covariates, curve.removed.shape[1])
        return self._functions(curve.covariates, curve.waves) - curve.removed @ trend

    def dense(self) -> list[Floats]:
        """The design's columns, and then each curve's functions."""
        design = self.structure.design.matrix(self.covariates, self.rows)
        return [design, *map(self.curve, self.structure.curves)]

    def new_curve(self, covariates: tuple[str, ...], waves: tuple[int, ...], used: Mask) -> Curve:
        has_slope = len(covariates) == 1 and covariates[0] in self.structure.shrunk
        trend = self._trend(covariates, 1 + has_slope) * used
        along = self._functions(covariates, waves) @ trend.T
        return Curve(covariates, waves, along @ np.linalg.pinv(trend @ trend.T))

    def unseen(self) -> dict[str, Mask]:
        """For each grouping, the rows in levels that were not fitted."""
        groupings = self.structure.groupings
        return {name: self.codes[name] >= len(levels) for name, levels in groupings.items()}


def _extended(labels: Labels, names: list[str]) -> tuple[Indices, list[str]]:
    """Codes into `names` with the other levels added, and those names."""
    if (own := labels.names) is names or own == names:
        return labels.codes.astype(np.int64), names
    codes = Labels(labels.levels, np.arange(len(own))).recoded(names)
    new = np.flatnonzero(codes < 0)
    codes[new] = len(names) + np.arange(len(new))
    return np.append(codes, -1)[labels.codes].astype(np.int64), names + [own[k] for k in new]
