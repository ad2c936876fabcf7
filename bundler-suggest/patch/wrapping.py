"""Breaks a long line of C as a programmer would.

It breaks at the loosest operator first, and aligns what follows with the open parenthesis. Where
that leaves too little room, the arguments start on a line of their own.
"""

import re
from functools import cache

# A line may be broken at the space that one of these matches. The loosest operator comes first.
_BREAKS = tuple(
    re.compile(pattern)
    for pattern in (
        r"(?<=;) ",
        r"(?<=,) ",
        r"(?<= =) ",
        r" (?=[?:] )",
        r" (?=\|\| )",
        r" (?=&& )",
        r" (?=[&|^] )",
        r" (?=[=!<>]= )",
        r" (?=[-+] )",
    )
)
_HANG = 4  # the further indentation of a line that is not aligned with a parenthesis

_Rows = tuple[str, ...]  # the first row goes on from a given column; the others have their padding


def wrapped(code: str, width: int, *, only_at_spaces: bool = False) -> list[str]:
    """Returns the rows of `code`, which has no literal or comment. Each fits in `width` columns
    unless a single name is too long."""

    def cost(rows: _Rows, column: int) -> tuple[int, float]:
        """Rates a layout by its overflow and its rows. A row that hangs far right reads badly."""
        lengths = [column + len(rows[0]), *map(len, rows[1:])]
        hangs = sum(n / width for n, row in zip(lengths, rows, strict=True) if row.endswith("("))
        return sum(max(0, length - width) for length in lengths), len(rows) + hangs

    @cache
    def rows_of(text: str, column: int, margin: int) -> _Rows:
        """Lays out text from `column` on, in a row that is indented by `margin`."""
        if column + len(text) <= width:
            return (text,)
        if pieces := _split(text):
            return filled(pieces, column)
        if not (start := _longest_group(text)):
            return (text,)
        head, rest, hang = text[:start], text[start:], margin + _HANG
        first, *others = rows_of(rest, column + start, margin)
        choices = [(head + first, *others)]
        if not only_at_spaces and hang < column + start:
            first, *others = rows_of(rest, hang, hang)
            choices.append((head, " " * hang + first, *others))
        return min(choices, key=lambda rows: cost(rows, column))

    def filled(pieces: list[str], column: int) -> _Rows:
        """Puts as many pieces in a row as fit. A piece that takes several rows shares none."""
        rows = list(rows_of(pieces[0], column, column))
        is_open, end, pad = len(rows) == 1, column + len(pieces[0]), column or _HANG
        for piece in pieces[1:]:
            if is_open and end + 1 + len(piece) <= width:
                rows[-1] += f" {piece}"
                end += 1 + len(piece)
            else:
                first, *others = rows_of(piece, pad, pad)
                rows += [" " * pad + first, *others]
                is_open, end = not others, pad + len(piece)
        return tuple(rows)

    return list(rows_of(code, 0, 0))


def _depths(text: str) -> list[int]:
    """Returns how many of the text's own brackets are open before each character. The depth is
    negative past the end of the group in which the text began."""
    depths, depth = [], 0
    for character in text:
        depths.append(depth)
        depth += (character in "([") - (character in ")]")
    return depths


def _split(text: str) -> list[str]:
    """Splits text at its loosest operator outside of brackets. The list is empty if it has none."""
    depths = _depths(text)
    own = depths.index(-1) if -1 in depths else len(text)
    for pattern in _BREAKS:
        if ends := [m.start() for m in pattern.finditer(text, 0, own) if not depths[m.start()]]:
            starts = [0, *(end + 1 for end in ends)]
            return [text[start:end] for start, end in zip(starts, [*ends, None], strict=True)]
    return []


def _longest_group(text: str) -> int:
    """Returns the offset after the parenthesis that opens the text's longest group, or 0."""
    depths = "".join("x" if depth > 0 else " " for depth in _depths(text))
    groups = (m for m in re.finditer("xx+", depths) if text[m.start() - 1] == "(")
    longest = max(groups, key=lambda group: len(group[0]), default=None)
    return longest.start() if longest else 0
