"""The engine's front end for `run` and `replay`, which takes a plan packed as numbers."""
