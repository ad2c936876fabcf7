"""The trace, which holds the calls of a recording, and its SQLite schema."""
