"""The sections of `callfold report`, as text and as JSON."""
