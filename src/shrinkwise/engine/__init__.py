"""The one pipeline: prepare the likelihood, fit the context, fit the method, score the rows."""
