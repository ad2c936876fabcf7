"""Gathers all the code that the calls can reach into one program, as a linker would."""
