"""Bundles: a loop's or a sequence's calls as one execution graph."""
