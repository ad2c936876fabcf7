"""How numbers, names, calls and progress are shown on a terminal."""
