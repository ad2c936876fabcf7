"""Rebuilds a program's functions, loops and sequences from the order and stacks of its calls."""
