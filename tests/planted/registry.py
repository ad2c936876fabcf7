"""The shapes: functions that each write one plant. Their names must all differ."""

from collections.abc import Callable

from planted.plant import Plant

Shape = Callable[[Plant], None]

KNOWN: list[Shape] = []  # the analyzer was developed against these
HELD_OUT: list[Shape] = []  # written afterwards; one that leads to a fix moves to the known ones


def shape(function: Shape) -> Shape:
    KNOWN.append(function)
    return function


def held_out(function: Shape) -> Shape:
    HELD_OUT.append(function)
    return function
