"""Generates C programs with known patterns, records them, and scores what the analyzer finds."""
