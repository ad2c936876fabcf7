"""Runs a generated program in every way. `comparison.compare` is the way in."""
