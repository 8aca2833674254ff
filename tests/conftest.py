import os

import numpy as np
import pytest
from hypothesis import settings

from shrinkwise.methods.mixture.families import Fitter

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def one_grid(monkeypatch):
    """Grids are laid out from percentiles of se. Fix those, so that two fits share one family."""
    monkeypatch.setattr(Fitter, "_se", np.exp([-0.64, -0.4, 0.64]))
