"""The process that drains the tracer's rings into SQLite, and its Python driver."""
