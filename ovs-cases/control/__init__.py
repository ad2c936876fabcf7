"""Talks to a running switch."""
