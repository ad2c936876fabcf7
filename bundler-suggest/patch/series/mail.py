"""Lays out a commit as `git format-patch` does."""

import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from callfold.suggest.patch.style import safe

LONGEST_SUBJECT = 60
_WIDTH = 72
_CODE = re.compile(r"`([^`]{1,66})`|`[^`]*`")  # the group has code that fits in a line
_AUTHOR = "callfold <callfold@localhost>"
_ADDED_LINE_DIRECTIVE = re.compile(rb"^\+#line ", re.M)
_LINE_DIRECTIVES = "The #line directives keep what __LINE__ gives in the existing code."


class Message(NamedTuple):
    subject: str
    paragraphs: list[str]  # as `paragraph` returns them


def paragraph(text: str, items: Sequence[str] = ()) -> str:
    """Wraps text and a list below it. The bullet is `*`, with which no line of a diff starts."""
    lines = _wrapped(text, "", "")
    return "\n".join([*lines, *(line for item in items for line in _wrapped(item, "* ", "  "))])


def mail(number: str, message: Message, diff: bytes, signer: str) -> bytes:
    """Returns one commit. Whoever signs it off is also its author."""
    body = list(message.paragraphs)
    if _ADDED_LINE_DIRECTIVE.search(diff):
        body.append(paragraph(_LINE_DIRECTIVES))
    if signer:
        body.append(f"Signed-off-by: {signer}")
    head = (
        f"From {'0' * 40} Mon Sep 17 00:00:00 2001\n"
        f"From: {signer or _AUTHOR}\n"
        f"Subject: [PATCH {number}] {safe(message.subject)}"
    )
    return "\n\n".join([head, *body]).encode() + b"\n---\n" + diff + b"\n"


def _wrapped(text: str, first: str, later: str) -> list[str]:
    # The NUL stands for a space at which no line may break, so that a command can be copied.
    lines = textwrap.wrap(
        _CODE.sub(lambda code: code[0].replace(" ", "\0") if code[1] else code[0], safe(text)),
        _WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line.replace("\0", " ") for line in lines]
