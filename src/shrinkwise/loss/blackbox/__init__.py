"""The loss of any function, from its answers to small changes of its input."""
