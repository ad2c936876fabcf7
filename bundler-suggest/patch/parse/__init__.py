"""Reads the host program's source with libclang: its syntax, functions and variables."""
