"""One printed result and what recomputing it gave."""

from dataclasses import dataclass
from typing import Any

import numpy as np

P = 10
NORMS = np.array([0.0, 1, 2, 3, 5, 8, 15])


@dataclass(frozen=True)
class Claim:
    label: str
    statement: str
    holds: bool | np.bool_
    figure: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "holds", bool(self.holds))

    @property
    def verdict(self) -> str:
        return "holds" if self.holds else "fails as printed"


def equality(label: str, statement: str, left: Any, right: Any) -> Claim:
    """A claim that two routes give the same numbers."""
    gap = float(np.max(np.abs(np.subtract(left, right)) / (1 + np.abs(right))))
    return Claim(label, statement, gap < 1e-7, f"the two sides agree to {gap:.0e}")
