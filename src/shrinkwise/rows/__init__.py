"""Checked observations, in blocks."""
