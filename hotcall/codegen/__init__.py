"""Generates the C that ties the runtime and the gate to one EDL."""
