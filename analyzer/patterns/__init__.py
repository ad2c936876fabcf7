"""One module for each kind of waste that the report names."""
