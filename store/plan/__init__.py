"""The plan, which says which calls to fold and how, and the engine's rules that follow from it."""
