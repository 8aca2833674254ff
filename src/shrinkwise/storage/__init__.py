"""Saved priors."""
