"""Cuts a long trace down to a weighted excerpt."""
