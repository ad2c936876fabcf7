"""Numbers and names as they are shown. Whatever comes from a trace or a file stays text."""

import unicodedata


def plain(text: str, *, lines: bool = False) -> str:
    """`text` with every character that a terminal might act on spelled out."""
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


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
