"""What the other rows say about this one: covariates, groups and correlated errors.

A normal working model on the link scale predicts each row from all the others, and the chosen
method shrinks what is left. For estimates with a normal prior that is exactly the mixed model.
"""
