"""Formats numbers and names. Text from a trace or a file must never act on the terminal."""

import unicodedata
from collections.abc import Sequence

from callfold.phrases import join_names


def plain(text: str, *, lines: bool = False) -> str:
    """Replaces control and format characters with escapes, such as `\\x1b` for ESC.

    With `lines`, newlines and tabs are kept.
    """
    if text.isprintable():
        return text
    kept = "\n\t" if lines else ""
    return "".join(
        c.encode("unicode_escape").decode()
        if unicodedata.category(c)[0] == "C" and c not in kept
        else c
        for c in text
    )


def duration(nanoseconds: float) -> str:
    for unit, scale in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if abs(nanoseconds) >= scale:
            return f"{nanoseconds / scale:.{2 if abs(nanoseconds) < 10 * scale else 1}f} {unit}"
    return f"{nanoseconds:.0f} ns"


def percent(part: float, whole: float) -> str:
    """Returns a share such as "12.5%". Only nothing is shown as 0%, and only everything as 100%."""
    if part <= 0 or whole <= 0:
        return "0%"
    if part >= whole:
        return "100%"
    share = 100 * part / whole
    return "<0.1%" if share < 0.1 else f"{min(share, 99.9):.1f}%"


def counted(number: int, noun: str) -> str:
    """Returns a count with its noun, such as "1 call" or "2,000 calls"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], most: int) -> str:
    """Returns the first names and the number of the others, such as "get, put and 3 more"."""
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most} more"
    return join_names(names)


def with_kind(name: str, kind: str) -> str:
    """Names a step of a call path, such as the function `forward` or `flow_lookup [ecall]`."""
    return name if kind == "function" else f"{name} [{kind}]"
