"""Priors that are mixtures of normals: one model, one solver and one posterior for them all."""
