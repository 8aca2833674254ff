"""What a fit gives up, in log-likelihood, for the freedom that it used.

A lattice can put a bump under every stretch of rows, and on widely spread rows that flatters it far
more than any fixed charge would cover. So it pays for each stretch that it occupies, and more for
one far out. The charge is smooth in the weights, and its derivative goes into SURE.
"""

import numpy as np

from shrinkwise.arrays import Floats
from shrinkwise.methods.mixture.solver import Solution

HALF_OCCUPIED = 0.7  # Rows.


def occupancy_charge(solution: Solution, rows: int) -> tuple[float, Floats]:
    """The charge, and its gradient in the relative weights."""
    family = solution.problem.family
    spacing = 2 * np.sqrt(family.variances[family.starts])
    means = family.means[family.starts]
    window = np.hypot(1, spacing)  # A typical se, or what the lattice resolves.
    distance = np.subtract.outer(means, means) / window
    near = np.exp(-0.5 * np.minimum(distance**2, 100))
    counts = rows * solution.weights
    squared = (near @ counts) ** 2
    price = spacing / window * np.log(np.e + np.abs(means) / window)
    slope = 2 * (near @ counts) * HALF_OCCUPIED**2 / (squared + HALF_OCCUPIED**2) ** 2
    return float(price @ (squared / (squared + HALF_OCCUPIED**2))), (price * slope) @ near * counts
