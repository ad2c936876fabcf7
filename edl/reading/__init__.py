"""Reads an EDL file and its imports as edger8r does."""
