"""`normal` with its loss report against PyMARE's REML fit, side by side."""

import numpy as np
from pymare.estimators import VarianceBasedLikelihoodEstimator
from timing import best_seconds, speed_table

import shrinkwise as sw

x, se, _ = speed_table(1_000_000)
intercept, reml = np.ones((len(x), 1)), VarianceBasedLikelihoodEstimator(method="REML")
theirs = best_seconds(lambda: reml.fit(y=x[:, None], v=se[:, None] ** 2, X=intercept))
ours = best_seconds(lambda: sw.shrink(x, se, method="normal").loss.interval())
print(f"PyMARE {theirs:.3f} s, shrinkwise {ours:.3f} s, ratio {theirs / ours:.1f}")
print("variances:", reml.params_["tau2"].item(), sw.shrink(x, se, method="normal").prior.sd ** 2)
