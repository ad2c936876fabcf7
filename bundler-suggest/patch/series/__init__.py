"""Turns the edits into a series of commits, one for each kind of rule or place."""
