"""Joins names into phrases, for what is printed and for what is written into a patch."""

from collections.abc import Sequence


def join_names(names: Sequence[str]) -> str:
    """Joins names as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
