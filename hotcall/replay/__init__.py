"""Measures a plan, by making a trace's calls again or by running the user's command."""
