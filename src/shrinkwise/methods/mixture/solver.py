"""Fit a mixture prior: Newton's method on the coefficients, with the weights profiled out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from scipy import linalg

from shrinkwise.core.arrays import Floats, Indices, column_dots
from shrinkwise.core.errors import FitError
from shrinkwise.core.threads import in_threads
from shrinkwise.likelihoods.interface import Likelihood, Update
from shrinkwise.methods.mixture.anchor import Anchor, Anchoring
from shrinkwise.methods.mixture.components import Family
from shrinkwise.methods.mixture.terms import SE_POWERS, Restraint, Term, Terms, basis
from shrinkwise.methods.mixture.weights import fit_weights, solve_positive
from shrinkwise.rows.block import Block

MAX_STEPS = 200
LEAST_PENALTY = 1e-6  # "Off": it costs at most this much log-likelihood.
KERNEL_CELLS = 1 << 18
LONGEST_SPREAD_STEP = 2.0
SCREENED_POINTS = 3000  # Beyond this, many starts are judged on a seventh of the points.


@dataclass(frozen=True)
class Objective:
    """The penalised log-likelihood of a family, as a function of its `free` coefficients."""

    points: Block
    likelihood: Likelihood
    family: Family
    free: Terms
    restraint: Restraint
    penalty: float = 1.0

    def update(self, values: Floats, points: Block) -> Update:
        return self.likelihood.update(points, self.family.at(values, points, self.family.shares))

    @cached_property
    def design(self) -> Floats:
        return np.array([basis(self.points, term) for term in self.free])

    @cached_property
    def parts(self) -> list[tuple[slice, Block]]:
        """The points in runs whose kernels are small."""
        step = KERNEL_CELLS // (len(self.family.means) * self.likelihood.arrays_per_atom) + 1
        runs = (slice(start, start + step) for start in range(0, len(self.points), step))
        return [(rows, self.points.take(rows)) for rows in runs]

    @cached_property
    def moves_spread(self) -> np.ndarray:
        return np.array([term >= Term.SPREAD for term in self.free], dtype=bool)

    @cached_property
    def kinds(self) -> Indices:
        """For each free coefficient, 0 if it moves the centre and 1 if the spread."""
        return self.moves_spread.astype(np.intp)


@dataclass(frozen=True)
class Solution:
    """`information` is minus the Hessian in (relative weights, free coefficients)."""

    problem: Objective
    values: Floats
    weights: Floats
    objective: float
    log_likelihood: float
    information: Floats
    anchoring: Anchoring | None = None
    #: The kernel at these very values, where it is small and at hand.
    kernel: Update | None = None


class _Evaluation:
    """The objective at given coefficients, with the best weights for them."""

    def __init__(self, problem: Objective, values: Floats, start: Floats | None, tolerance: float):
        self.problem, self.values = problem, values
        family, points = problem.family, problem.points
        strength = max(problem.penalty, LEAST_PENALTY)

        def fill(part: tuple[slice, Block]) -> None:
            update = problem.update(values, part[1])
            likelihood[:, part[0]] = family.pool(update.density)
            self.log_scale[part[0]] = update.log_scale

        self.kernel = problem.update(values, points) if len(problem.parts) == 1 else None
        if self.kernel:
            likelihood, self.log_scale = family.pool(self.kernel.density), self.kernel.log_scale
        else:
            likelihood = np.empty((len(family.starts), len(points)))
            self.log_scale = np.empty(len(points))
            in_threads(fill, problem.parts)
        self.fit = fit_weights(
            likelihood, points.weight, strength * family.pseudo, start, tolerance
        )
        prior, self.prior_slope, self.prior_curve = problem.restraint.at(
            values, problem.free, strength
        )
        self.objective = self.fit.objective + float(points.weight @ self.log_scale) + prior

    def derivatives(self) -> tuple[Floats, Floats, Floats]:
        """The gradient, and the information's blocks (coefficients², weights × coefficients)."""
        parts = zip(*in_threads(self._derivatives, self.problem.parts), strict=True)
        gradient, information, cross = (reduce(np.add, part) for part in parts)
        information.flat[:: len(gradient) + 1] -= self.prior_curve
        return gradient + self.prior_slope, information, cross

    def _derivatives(self, part: tuple[slice, Block]) -> tuple[Floats, Floats, Floats]:
        problem, kinds, (rows, points) = self.problem, self.problem.kinds, part
        update, design = self.kernel or problem.update(self.values, points), problem.design[:, rows]
        weights = problem.family.spread_out(self.fit.values, len(update.density))
        share = update.density * weights[:, None]
        share *= 1 / self.fit.marginal[rows]
        scores, bends = update.derivatives(share, bool(kinds.any()))
        means, counted, crosses = [], design * points.weight, []
        centred: list[Floats] = []
        for a, score in enumerate(scores):
            means.append(column_dots(share, score))
            centred.append(score - means[a])
            weighted = share * centred[a]
            crosses.append(weighted @ counted.T)
            for b in range(a + 1):
                bends[a + b] = bends[a + b] + column_dots(weighted, centred[b])
        information = np.vecdot(np.array(bends)[kinds + kinds[:, None]] * design, counted[:, None])
        cross = problem.family.pool(np.where(problem.moves_spread, crosses[-1], crosses[0]))
        return np.vecdot(counted, np.array(means)[kinds]), -information, -cross

    def log_likelihood(self) -> float:
        logs = np.log(self.fit.marginal / self.fit.values.sum()) + self.log_scale
        return float(self.problem.points.weight @ logs)


def solve(problem: Objective, starts: Sequence[Floats], weights: Floats | None = None) -> Solution:
    """Climb from the best of `starts` to a point that is checked to be a maximum."""
    if len(starts) > 2 and len(problem.points) > SCREENED_POINTS:
        rough = replace(problem, points=problem.points.take(slice(None, None, 7)))
        starts = [max(starts, key=lambda start: _Evaluation(rough, start, weights, 1).objective)]
    tolerance = problem.restraint.tolerance
    loose = 1e-2 if problem.free else tolerance
    at = max((_Evaluation(problem, s, weights, loose) for s in starts), key=lambda at: at.objective)
    free = list(problem.free)
    if not free:
        found = at.values, at.fit.values, at.objective, at.log_likelihood(), at.fit.information
        return Solution(problem, *found, kernel=at.kernel)
    for _ in range(MAX_STEPS):
        gradient, information, cross = at.derivatives()
        response = -solve_positive(at.fit.information, cross)
        step, concave = _ascent(gradient, information + cross.T @ response, information)
        decrement = float(gradient @ step)
        if decrement < tolerance and concave and loose <= tolerance:
            values = at.values.copy()
            values[free] += _limit(problem, at.values, step) * step
            whole = np.vstack(
                [np.hstack([at.fit.information, cross]), np.hstack([cross.T, information])]
            )
            weights = at.fit.values * np.exp((response @ step).clip(-1, 1))
            objective = at.objective + decrement / 2
            return Solution(problem, values, weights, objective, at.log_likelihood(), whole)
        slack, loose = loose, min(max(1e-3 * decrement**2, tolerance), 1e-2)
        length = _limit(problem, at.values, step)
        for _ in range(60):
            values = at.values.copy()
            values[free] += length * step
            weights = at.fit.values * np.exp((length * (response @ step)).clip(-1, 1))
            trial = _Evaluation(problem, values, weights, loose)
            if trial.objective >= at.objective - slack / 100 - 1e-13 * abs(at.objective):
                break
            length /= 4
        at = trial
    raise FitError("The prior did not converge. Try a simpler method, and report this.")


def gains_from(solution: Solution, trends: Sequence[Terms]) -> list[float]:
    """Score tests: about what the objective would gain from each of these nested trends."""
    free = solution.problem.free
    problem = replace(solution.problem, free=(*free, *trends[-1]))
    at = _Evaluation(problem, solution.values, solution.weights, 1e-2)
    gradient, information, cross = at.derivatives()
    profiled = information - cross.T @ linalg.solve(at.fit.information, cross, assume_a="pos")
    gains = []
    for size in (len(free) + len(trend) for trend in trends):
        step = _ascent(gradient[:size], profiled[:size, :size], information[:size, :size])[0]
        gains.append(float(gradient[:size] @ step) / 2)
    return gains


def carry(solution: Solution, anchor: Anchor) -> Solution:
    """Record how a fit whose centre is held at `anchor` follows it."""
    problem = replace(solution.problem, free=(*solution.problem.free, Term.CENTER))
    at = _Evaluation(problem, solution.values, solution.weights, problem.restraint.tolerance)
    gradient, information, cross = at.derivatives()
    root = inverse_root(solution.information)
    response = -root.T @ (root @ np.append(cross[:, -1], information[:-1, -1]))
    return replace(solution, anchoring=Anchoring(anchor, response, float(gradient[-1])))


def inverse_root(information: Floats) -> Floats:
    """R with RᵀR = information⁻¹, leaving out any flat direction, since it moves no estimate."""
    scale = 1 / np.sqrt(np.abs(information.diagonal()) + 1e-200)
    scaled = information * np.outer(scale, scale)
    lower, failed = linalg.lapack.dpotrf(scaled, lower=True)
    if not failed:
        return linalg.lapack.dtrtri(lower, lower=True)[0] * scale
    curvature, vectors = linalg.eigh(scaled, driver="ev")
    return (vectors[:, curvature > 1e-10] / np.sqrt(curvature[curvature > 1e-10])).T * scale


def _ascent(gradient: Floats, profiled: Floats, unprofiled: Floats) -> tuple[Floats, bool]:
    """Newton's step where the objective is concave, and a step uphill where it is not."""
    scale = 1 / np.sqrt(np.maximum(abs(unprofiled.diagonal()), abs(profiled.diagonal())) + 1e-200)
    curvature, directions = linalg.lapack.dsyev(profiled * scale * scale[:, None], lower=True)[:2]
    slope = directions.T @ (gradient * scale)
    size = np.maximum(np.abs(curvature), 1e-14)
    convex = curvature < -1e-6
    # At a saddle the slope is 0, so leave it by a fixed distance.
    step = np.where(convex, np.copysign(np.maximum(abs(slope) / size, 0.3), slope), slope / size)
    return scale * (directions @ step), not convex.any()


def _limit(problem: Objective, values: Floats, step: Floats) -> float:
    """The share of a step that changes the spread moderately and keeps the se power in bounds."""
    change = np.abs((step * problem.moves_spread) @ problem.design).max()
    length = LONGEST_SPREAD_STEP / max(float(change), LONGEST_SPREAD_STEP)
    if (longest := problem.restraint.longest_center_step) < np.inf:
        change = np.abs((step * ~problem.moves_spread) @ problem.design).max()
        length = min(length, longest / max(float(change), longest))
    if Term.SPREAD_SE in problem.free:
        move = step[problem.free.index(Term.SPREAD_SE)]
        room = 0.9 * abs(SE_POWERS[int(move > 0)] - values[Term.SPREAD_SE])
        length = min(length, float(room / max(abs(move), room)))
    return length
