"""How a row moves its own estimate by way of the other rows' centres and the context's spreads.

The unbiased loss needs the whole diagonal of JΣ. This part of it is a few rows' worth in all, so it
matters only on small tables. For counts it is taken on the tangent of the link.
"""

from collections.abc import Callable

import numpy as np

from shrinkwise.context import reml
from shrinkwise.context.regression import Context
from shrinkwise.core.arrays import Floats, column_dots
from shrinkwise.engine.model import Model
from shrinkwise.engine.placing import Placed
from shrinkwise.engine.training import Trained

FOLLOWED_ROWS = 2000  # Beyond this, the whole of it is under 0.2% of the raw loss.
NUDGE = 0.01  # Of a spread's standard error: the step by which the estimates' slope is found.


def indirect_response(
    context: Context,
    trained: Trained,
    placed: Placed,
    refit: Callable[[Context], tuple[Trained, Placed]],
) -> Floats | None:
    """In the user's units, squared. `refit` fits the method again in another context."""
    working, cavity, known = context.working, context.prediction.cavity, placed.columns.usable
    small = len(known) <= FOLLOWED_ROWS
    if not small and working.rows.cov is None:
        return None
    assert placed.lift is not None
    model = trained.model
    gain, posterior = placed.lift.gain, model.whole_posterior(placed.seen)
    # From the context's standard units on the link scale, to the user's.
    unit = context.units.unit * context.likelihood.link_slope(context.units.restore(cavity.center))
    jacobian, ratio = posterior.jacobian, model.units.unit / unit
    left, right = ratio * jacobian.left, ratio * jacobian.right
    per_noise = np.divide(gain, cavity.gain * cavity.noise, where=known, out=np.zeros(len(known)))
    pulled = working.pull_back(right * per_noise) if small else gain * right
    extra = gain * column_dots(left, pulled - gain * right)
    extra += working.beyond_independent(ratio**2 * jacobian.diagonal)
    if small and context.likelihood.has_unbiased_loss:
        errors, estimate = context.spread_errors, _estimate(model, placed, posterior.shift)
        for move, by_x in zip(
            np.diag(NUDGE * errors), reml.spreads_by_x(working, errors), strict=True
        ):
            if by_x.any():
                other, moved = refit(context.at(working.spreads + move))
                nudged = _estimate(
                    other.model, moved, other.model.whole_posterior(moved.seen).shift
                )
                extra += (nudged - estimate) / (unit * move.sum()) * by_x
    return np.where(known, unit**2 * extra, 0)


def _estimate(model: Model, placed: Placed, shift: Floats) -> Floats:
    assert placed.lift is not None
    return placed.lift.base + placed.lift.gain * model.estimate(placed.seen, shift)
