"""Shrink a table of noisy estimates and say how wrong the result still is."""

from shrinkwise import methods
from shrinkwise.errors import FitError, InputError, ShrinkwiseError
from shrinkwise.loss import Loss
from shrinkwise.result import Fit
from shrinkwise.shrinking import shrink

__version__ = "0.1.0"
__all__ = ["Fit", "FitError", "InputError", "Loss", "ShrinkwiseError", "methods", "shrink"]
