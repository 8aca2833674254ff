"""Shrink a table of noisy estimates and say how wrong the result still is."""

from shrinkwise import methods, theory
from shrinkwise.core.errors import FitError, InputError, ShrinkwiseError
from shrinkwise.loss import Loss
from shrinkwise.loss.blackbox.sure import estimate_loss
from shrinkwise.report import plot, write_report
from shrinkwise.results.fit import Fit
from shrinkwise.results.lazy import LazyFit
from shrinkwise.storage.saved import load
from shrinkwise.verbs.by import by
from shrinkwise.verbs.check import check, check_counts, check_means, check_rates
from shrinkwise.verbs.compare import compare
from shrinkwise.verbs.counts import shrink_counts
from shrinkwise.verbs.means import shrink_means
from shrinkwise.verbs.rates import shrink_rates
from shrinkwise.verbs.shrink import shrink
from shrinkwise.verbs.tune import tune

__version__ = "0.1.0"
__all__ = [
    "Fit", "FitError", "InputError", "LazyFit", "Loss", "ShrinkwiseError", "by", "check",
    "check_counts", "check_means", "check_rates", "compare", "estimate_loss", "load", "methods",
    "plot", "shrink", "shrink_counts", "shrink_means", "shrink_rates", "theory", "tune",
    "write_report",
]  # fmt: skip
