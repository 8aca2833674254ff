"""One file a verb: each reads its arguments and calls the engine."""
