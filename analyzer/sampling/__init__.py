"""Cuts a long trace down: to a weighted excerpt, or to windows of consecutive calls."""
