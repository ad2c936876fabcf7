"""Builds the parts of a plan that only `patch` applies, and `run` does not."""
