"""Turns the analysis of all calls into a verdict on each."""
