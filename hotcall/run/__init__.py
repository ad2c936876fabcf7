"""The Python side of `callfold run`, which starts a program with `preload/` loaded into it."""
