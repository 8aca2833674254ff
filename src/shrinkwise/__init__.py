"""Shrink a table of noisy estimates and say how wrong the result still is."""

from shrinkwise import methods, theory
from shrinkwise.checking import check, check_means, check_rates
from shrinkwise.errors import FitError, InputError, ShrinkwiseError
from shrinkwise.loss import Loss
from shrinkwise.means import shrink_means
from shrinkwise.rates import shrink_rates
from shrinkwise.report import plot, write_report
from shrinkwise.result import Fit
from shrinkwise.saved import load
from shrinkwise.separately import by
from shrinkwise.shrinking import shrink

__version__ = "0.1.0"
__all__ = [
    "Fit", "FitError", "InputError", "Loss", "ShrinkwiseError", "by", "check", "check_means",
    "check_rates", "load", "methods", "plot", "shrink", "shrink_means", "shrink_rates", "theory",
    "write_report",
]  # fmt: skip
