"""Simulates a plan over a trace, to count what it would save. Tests hold the engine to this."""
