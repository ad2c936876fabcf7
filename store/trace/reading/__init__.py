"""Reads a trace file, which may be untrusted, huge, or still growing."""
