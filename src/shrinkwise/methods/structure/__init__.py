"""Covariates, groups and correlated errors, for any method.

A normal working model predicts each row from all the others. What it leaves over is a plain table,
which the chosen method shrinks. With a normal prior the result is exactly the mixed model's.
"""
