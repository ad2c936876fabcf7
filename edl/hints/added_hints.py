"""Adds single lines of hints to those that are there already."""

from collections.abc import Iterable
from typing import Any

from callfold.edl.hints.hints import Hints, parse_hints
from callfold.edl.marshalling.layout import Layout
from callfold.tables import TomlTable


def add_hints(hints: Hints, added: Iterable[TomlTable], layout: Layout) -> Hints:
    """Returns `hints` with the keys of each of `added`. A key that is given again is replaced."""
    for table in added:
        hints = parse_hints(table.child(_merged(hints.data, table.data)), layout)
    return hints


def _merged(old: dict[str, Any], new: dict[str, Any], path: tuple[str, ...] = ()) -> dict[str, Any]:
    merged = dict(old)
    for key, value in new.items():
        # A role's size belongs to that role, so a value within a call is replaced as a whole.
        is_open = len(path) < 2 or (len(path) == 2 and key == "pointers")
        if is_open and isinstance(value, dict) and isinstance(old.get(key), dict):
            merged[key] = _merged(old[key], value, (*path, key))
        else:
            merged[key] = value
    return merged
