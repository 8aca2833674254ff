"""Estimates with known standard errors: x ~ N(θ, se²). Atoms are normal."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from shrinkwise.core.arrays import Floats, column_dots, weighted_quantile
from shrinkwise.core.normal_mixture import NormalMixture
from shrinkwise.core.posterior import Posterior
from shrinkwise.likelihoods.interface import (
    LEAST_LOG_DENSITY,
    Atoms,
    Cavity,
    Lift,
    Likelihood,
    Response,
    Split,
    Uncertainty,
    Update,
)
from shrinkwise.rows.block import NO_INFORMATION, Block, Units
from shrinkwise.rows.cells import Cells, z_at, z_axis, z_middle, z_place
from shrinkwise.rows.census import Census
from shrinkwise.rows.columns import Columns
from shrinkwise.rows.inputs import Inputs
from shrinkwise.rows.standard_errors import read_estimates

# Cells' widths in log se and in x/se, without a size and with one, when they must be fewer.
STEPS = {False: (0.12, 0.33), True: (0.2, 0.5)}
FARTHEST_ORIGIN = 3.0  # From the median, in typical se. Cells widen with their distance from it.
LOG_SIZE_STEP = 0.4  # In standard deviations.
LEAST_WIDENING, WIDENING_BEND = (
    0.003,
    0.1,
)  # In se: what counts as none; where its axis turns to logs.

_LOG_ROOT_TAU = np.log(2 * np.pi) / 2


@dataclass(frozen=True)
class Gaussian(Likelihood):
    name = "normal"
    given = "estimates and their se"
    whole_row = "an estimate and a finite standard error"
    blank_row = "a blank estimate or no finite se"
    assumption = "the standard errors are right"
    too_noisy = "the standard errors are too large, or are variances or sds of single values"
    chart_steps = 0.4, 0.11, 2.0, 1.0, 0.06

    def read(self, inputs: Inputs, **arguments: Any) -> tuple[Columns, Floats | None]:
        return read_estimates(inputs, **arguments)

    def adopting(self, saved: Likelihood) -> Likelihood:
        return Gaussian(saved.units)

    def prepare(self, census: Census, center: float | None) -> Self:
        units = census.units()
        return replace(self, units=units if center is None else replace(units, origin=center))

    def recentred(self, points: Block) -> Self:
        middle = weighted_quantile(points.x, points.weight, 0.5)
        if abs(middle) <= FARTHEST_ORIGIN:
            return self
        return replace(self, units=replace(self.units, origin=float(self.units.restore(middle))))

    def standardise(self, columns: Columns) -> Block:
        return self.units.standardise(columns)

    def standardise_all(self, columns: Columns, log_se: float, prior_sd: float) -> Block:
        usable, units = columns.usable, self.units
        x = np.where(usable, columns.x, units.origin)
        se = np.where(usable, columns.se, units.unit * np.exp(log_se))
        block = self.standardise(replace(columns, x=x, se=se))
        unknown = (NO_INFORMATION * max(1.0, prior_sd / units.unit)) ** 2
        return replace(block, variance=np.where(usable, block.variance, unknown))

    def compress(self, block: Block) -> Cells:
        se_step, z_step = STEPS[block.log_size is not None]
        level = np.rint(block.log_se / se_step)
        places = [level, z_place(block.x * np.exp(-se_step * level), z_step)]
        values = [block.variance, block.x]
        if block.log_size is not None:
            places.append(np.rint(block.log_size / LOG_SIZE_STEP))
            values.append(block.log_size)
        return Cells.of(places + self._more_places(block), values, self._middles, block.weight)

    def _more_places(self, block: Block) -> list[Floats]:
        return []

    def _middles(self, places: Floats) -> list[Floats]:
        sized = bool(self.units.size_unit)
        se_step, z_step = STEPS[sized]
        se = np.exp(se_step * places[0])
        return [se * se, se * z_middle(places[1], z_step), *places[2 : 2 + sized] * LOG_SIZE_STEP]

    def points(self, cells: Cells) -> Block:
        corners = cells.corners(self._middles)
        variance, x, *log_size = corners.values
        block = Block(x, variance, corners.weight, np.log(variance) / 2, *log_size)
        return self._at_places(block, corners.places)

    def _at_places(self, points: Block, places: Floats) -> Block:
        return points

    def chart(self, block: Block, sized: bool) -> tuple[None, Floats]:
        places = np.zeros((len(self.chart_steps), len(block)))
        places[0] = np.where(block.variance < NO_INFORMATION**2, block.log_se, np.inf)
        places[1] = z_axis(block.x * np.exp(-block.log_se))
        if sized and block.log_size is not None:
            places[2] = block.log_size
        if block.widening is not None:
            places[3] = np.log(
                np.sqrt(np.maximum(block.widening, LEAST_WIDENING**2)) + WIDENING_BEND
            )
        if block.df is not None:
            places[4] = 1 / block.df
        return None, places

    def charted(self, sheet: int, places: Floats, like: Block) -> Block:
        log_se, z, log_size, widening, inverse_df = places
        x, widening = np.exp(log_se) * z_at(z), (np.exp(widening) - WIDENING_BEND) ** 2
        block = Block(x, np.exp(2 * log_se), np.ones(len(x)), log_se, log_size)
        df = None if like.df is None else 1 / np.maximum(inverse_df, 1e-12)
        return replace(block, df=df, widening=None if like.widening is None else widening)

    def guide(self, block: Block, mean: Any, variance: Any) -> tuple[Floats, Floats]:
        kept = variance / (variance + block.variance)
        return mean + kept * (block.x - mean), np.sqrt(kept * block.variance)

    def typical_row(self, points: Block, log_se: float) -> tuple[Block, float]:
        zero = np.zeros(1)
        return Block(zero, zero + 1e100, zero + 1, zero + log_se, zero), float(np.exp(log_se))

    def closest_packing(self, points: Block) -> Floats:
        return np.full(len(points), 0.5**0.5)

    def log_jacobian(self) -> float:
        return float(np.log(self.units.unit))

    def update(self, block: Block, atoms: Atoms) -> Update:
        return NormalUpdate(block, atoms, block.variance)

    def evened(self, columns: Columns) -> tuple[Floats, Floats]:
        return columns.x, columns.se

    def linearised(
        self, columns: Columns, center: Floats | None, steadying: float
    ) -> tuple[Floats, Floats]:
        return columns.x, columns.se

    def about(self, columns: Columns, cavity: Cavity, units: Units) -> tuple[Columns, Lift]:
        """What the centre leaves over is again a plain table, so every method serves."""
        unit = units.unit / (width := np.sqrt(cavity.scatter))
        residual = np.where(columns.usable, unit * cavity.residual, np.nan)
        rest = units.unit * np.sqrt(cavity.rest)
        lift = Lift(units.restore(cavity.base), cavity.gain * width, rest)
        se = unit * np.sqrt(cavity.noise)
        return replace(
            columns, x=residual, se=se, widening=(rest / (lift.gain * se + 1e-300)) ** 2
        ), lift

    def split(self, columns: Columns, share: float, rng: np.random.Generator) -> Split:
        return self.split_by(columns, share, rng.standard_normal(len(columns)))

    @staticmethod
    def split_by(columns: Columns, share: float, draws: Floats) -> Split:
        """The `draws` are standard normal, and correlated as the noise is."""
        ratio, noise = np.sqrt(share / (1 - share)), np.where(columns.usable, columns.se, 0) * draws
        kept = replace(
            columns, x=columns.x + ratio * noise, se=columns.se / np.sqrt(1 - share), df=None
        )
        return Split(kept, columns.x - noise / ratio, columns.se**2 / share)

    def measurement(self, columns: Columns) -> tuple[Floats, Floats]:
        return columns.x, np.where(columns.missing, np.nan, columns.se**2)


class NormalUpdate(Update):
    """`noise` is the variance of x about θ, for each row or for each component at each row."""

    def __init__(self, block: Block, atoms: Atoms, noise: Floats) -> None:
        self.block, self.atoms, self.noise = block, atoms, noise
        total = np.add(atoms.variance, noise)
        self.precision, residual = 1 / total, (block.x - atoms.center) - atoms.offset
        self.score = residual * self.precision
        exponent = np.multiply(self.score, residual, out=residual if len(residual) > 1 else None)
        exponent += np.log(total, out=total)
        if (atoms.mass != 1).any():
            exponent -= 2 * np.log(atoms.mass)[:, None]
        least = exponent.min(axis=0)
        exponent -= least
        exponent *= -0.5
        self.density = np.exp(exponent.clip(LEAST_LOG_DENSITY, 0, out=exponent), out=exponent)
        self.spare, self.log_scale = total, -0.5 * least - _LOG_ROOT_TAU

    def derivatives(self, share: Floats, spread: bool) -> tuple[list[Floats], list[Floats]]:
        t, offset, weighted_precision = self.score, self.atoms.offset, share * self.precision
        by_center = -weighted_precision.sum(axis=0)
        if not spread:
            return [t], [by_center]
        pull, kept = self.atoms.variance * t, self.atoms.variance * self.precision
        lever = offset + 2 * pull
        weighted_lever = weighted_precision * lever
        own = lever * t + 2 * kept * (kept - 1)
        by_spread = column_dots(share, own) - column_dots(weighted_lever, lever)
        return [t, (offset + pull) * t - kept], [by_center, -weighted_lever.sum(axis=0), by_spread]

    def _likely_noise(self, share: Floats) -> Floats:
        """The posterior mean of the noise. Score and precision are then relative to se²."""
        return self.block.variance

    def respond(self, places: int) -> Response:
        """By Tweedie's formulas, in units of se². Arrays are reused, which halves the time."""
        block, share = self.block, self._shares()
        noise, likely_noise = block.variance, self._likely_noise(share)
        mean_score = column_dots(share, self.score)
        gap = np.subtract(mean_score, self.score, out=self.score)
        mean_precision = column_dots(share, self.precision)
        within = np.multiply(self.precision, self.atoms.variance, out=self.precision)
        within /= noise

        moved = share * gap
        between = column_dots(moved, gap)
        square = np.multiply(gap, gap, out=gap)
        skew_between = column_dots(moved, square)
        fourth_between = column_dots(np.multiply(share, square, out=self.spare), square)
        total = np.add(within, square, out=within)
        second = column_dots(share, total)
        third = 3 * column_dots(moved, total) - 2 * skew_between
        weighted = np.multiply(share, total, out=self.spare)
        excess = np.maximum(3 * column_dots(weighted, total) - 2 * fourth_between - second**2, 0)

        shift, squared = -noise * mean_score, noise**2
        counted = block.weight * squared
        by_place, variance_by_place = [mean_precision - between], [-counted * third]
        if places > 1:
            distance = block.x + shift - self.atoms.center
            by_place.append(distance * by_place[0] - shift * second - noise * third)
            by_spread = 2 * second - (shift + distance) * third - noise * excess
            variance_by_place.append(counted * by_spread)
        known = partial(Posterior, factor=np.empty((0, len(block))), slope=np.empty(0))
        posterior = known(shift, squared * second, squared**2 * excess, noise=likely_noise)
        variance_by_mass = weighted @ counted - share @ (counted * second)
        return Response(posterior, noise, moved, by_place, variance_by_mass, variance_by_place)

    def moves_by_mass(self) -> Floats:
        share, pulls = self._shares(), self.noise * self.score
        np.subtract(column_dots(share, pulls), pulls, out=pulls)
        pulls *= share
        return pulls

    def _shares(self) -> Floats:
        self.density *= 1 / self.density.sum(axis=0)
        return self.density

    def law(self, blur: float, uncertainty: Uncertainty, point_mass: bool) -> NormalMixture:
        block, atoms = self.block, self.atoms
        kept, weights = atoms.variance * self.precision, self._shares()
        if point_mass:  # Its mean must come out exactly.
            means = kept * block.x + (1 - kept) * (atoms.center + atoms.offset)
        else:
            means = self.noise * self.score
            np.subtract(block.x, means, out=means)
        variances = kept * self.noise
        if blur:
            kept -= 1
            kept *= kept
            kept *= blur * block.variance / (blur + block.variance)
            variances += kept
        extra, runs = uncertainty.of_estimates(), uncertainty.look_alikes(len(weights))
        law = NormalMixture.merged(runs, weights, means, variances, extra)
        if point_mass:
            law.sds[~atoms.variance[runs.starts].any(axis=1)] = 0
        return law
