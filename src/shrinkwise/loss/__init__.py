"""Estimates of the loss Σ w (estimate − θ)². Nothing here knows a method."""

from shrinkwise.loss.figures import Loss

__all__ = ["Loss"]
