"""Decides where each kind of rewrite is safe and saves time."""
