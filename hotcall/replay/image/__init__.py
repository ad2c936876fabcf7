"""Lays out the calls of one variant as the memory image that `player/` runs."""
