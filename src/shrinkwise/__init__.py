"""Shrink a table of noisy estimates and say how wrong the result still is."""

from shrinkwise import methods, theory
from shrinkwise.checking import check, check_means, check_rates
from shrinkwise.comparing import compare
from shrinkwise.errors import FitError, InputError, ShrinkwiseError
from shrinkwise.loss import Loss
from shrinkwise.loss.blackbox.sure import estimate_loss
from shrinkwise.means import shrink_means
from shrinkwise.rates import shrink_rates
from shrinkwise.report import plot, write_report
from shrinkwise.result import Fit
from shrinkwise.saved import load
from shrinkwise.separately import by
from shrinkwise.shrinking import shrink
from shrinkwise.streaming import LazyFit
from shrinkwise.tuning import tune

__version__ = "0.1.0"
__all__ = [
    "Fit", "FitError", "InputError", "LazyFit", "Loss", "ShrinkwiseError", "by", "check",
    "check_means", "check_rates", "compare", "estimate_loss", "load", "methods", "plot", "shrink",
    "shrink_means", "shrink_rates", "theory", "tune", "write_report",
]  # fmt: skip
