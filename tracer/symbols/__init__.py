"""Gives each recorded return address its function, its line and the loops around it."""
