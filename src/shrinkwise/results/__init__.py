"""A fit, what can be asked of it, and its summary."""
