"""Reads and writes a plan as a TOML file, which users may edit."""
