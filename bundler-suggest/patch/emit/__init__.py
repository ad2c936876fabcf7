"""Writes the C that a patch adds, as edits to the program's files and as new headers."""
