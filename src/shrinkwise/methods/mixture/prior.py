"""The posterior under a fitted mixture prior, with the uncertainty of the fit."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from shrinkwise.core.arrays import Floats, column_dots
from shrinkwise.core.laws import Law
from shrinkwise.core.posterior import Posterior
from shrinkwise.likelihoods.interface import CERTAIN, Likelihood, Uncertainty, Update
from shrinkwise.methods.mixture.anchor import Anchoring
from shrinkwise.methods.mixture.components import Family
from shrinkwise.methods.mixture.solver import Solution, inverse_root
from shrinkwise.methods.mixture.terms import Term, Terms, basis
from shrinkwise.rows.block import Block


@dataclass(frozen=True)
class MixturePrior:
    """`directions` are independent standard deviations of (relative weights, free coefficients)."""

    likelihood: Likelihood
    family: Family
    values: Floats
    weights: Floats
    free: Terms
    directions: Floats
    anchoring: Anchoring | None = None

    @classmethod
    def of(cls, solution: Solution) -> "MixturePrior":
        problem, root = solution.problem, inverse_root(solution.information)
        fitted = solution.values, solution.weights, problem.free, root, solution.anchoring
        return cls(problem.likelihood, problem.family, *fitted)

    @cached_property
    def mass(self) -> Floats:
        return self.family.spread_out(self.weights / self.weights.sum()) * self.family.shares

    @property
    def has_point_mass(self) -> bool:
        """One at a fitted centre is spread by that centre's error; one at a given centre stays."""
        return not self.family.variances.all() and Term.CENTER not in self.free

    def update(self, block: Block) -> Update:
        return self.likelihood.update(block, self.family.at(self.values, block, self.mass))

    @property
    def rows_at_once(self) -> int:
        return (1 << 17) // (len(self.mass) * self.likelihood.arrays_per_atom) + 1

    def log_marginal(self, block: Block) -> Floats:
        update = self.update(block)
        return np.log(update.density.sum(axis=0)) + update.log_scale

    def log_likelihood(self, points: Block) -> float:
        return float(sum(c.weight @ self.log_marginal(c) for c in points.chunks(self.rows_at_once)))

    def center_score(self, block: Block, kernel: Update | None = None) -> Floats:
        """The derivative of each row's log marginal in its centre. A fit's `kernel` saves time."""
        update = kernel or self.update(block)
        share = update.density
        if kernel:
            share = share * self.family.spread_out(self.weights, len(share))[:, None]
        return column_dots(share, update.derivatives(share, False)[0][0]) / share.sum(axis=0)

    def posterior(self, block: Block) -> Posterior:
        return self._posterior(self.update(block), block)

    def _posterior(self, update: Update, block: Block) -> Posterior:
        kinds = [int(term >= Term.SPREAD) for term in self.free]
        known = update.respond(1 + max(kinds, default=0 if self.anchoring else -1))
        # How the estimate and the variance respond to each parameter.
        runs = len(self.weights)
        effects, slopes = np.empty((runs + len(kinds), len(block))), np.empty(runs + len(kinds))
        effects[:runs] = self.family.pool(known.by_mass)
        slopes[:runs] = self.family.pool(known.variance_by_mass)
        for row, (term, kind) in enumerate(zip(self.free, kinds, strict=True), start=runs):
            along = basis(block, term)
            effects[row] = along * known.by_place[kind]
            slopes[row] = along @ known.variance_by_place[kind]
        factor = self.directions @ effects
        factor *= known.scale
        posterior = replace(known.posterior, factor=factor, slope=self.directions @ slopes)
        if self.anchoring is None:
            return posterior
        by_anchor = known.scale * (known.by_place[0] + self.anchoring.response @ effects)
        return posterior.with_jacobian_terms([by_anchor], [self.anchoring.anchor.gradient(block)])

    def distribution(self, block: Block) -> Law:
        """The atoms' posteriors, each widened by the uncertainty of the fit and by its blur."""
        update = self.update(block)
        uncertainty = Uncertainty(
            lambda: self._fit_variance(update, block),
            lambda: self._places_covariance(block),
            partial(self.family.look_alikes, bool(self.values[Term.SPREAD :].any())),
        )
        return update.law(self.family.blur, uncertainty, self.has_point_mass)

    def _fit_variance(self, update: Update, block: Block) -> Floats:
        if self.free:
            return self._posterior(update, block).fit_variance
        factor = self.directions @ self.family.pool(update.moves_by_mass())
        return column_dots(factor, factor)

    def _places_covariance(self, block: Block) -> Floats:
        by_term = np.zeros((2, len(self.free), len(block)))
        for row, term in enumerate(self.free):
            by_term[int(term >= Term.SPREAD), row] = basis(block, term)
        root = self.directions[:, len(self.weights) :]
        return np.einsum("atr,btr->abr", by_term, root.T @ root @ by_term)

    def at(self, empty: Block) -> Law:
        """The prior itself, as the posterior of rows that carry no information."""
        return self.update(empty).law(0.0, CERTAIN, point_mass=True)
