"""Pieces of C as text."""

from string import Template
from textwrap import dedent, indent


def code(text, **values):
    """The text without its margin, and with each `$name` filled in."""
    return Template(dedent(text).strip("\n")).substitute(values).rstrip()


def indented(statements):
    return indent("\n".join(statements), "    ")


def function(signature, statements):
    return f"{signature}\n{{\n{indented(statements)}\n}}"


def paragraphs(pieces):
    """Each piece once, since a feature that changes several ECalls repeats its declarations."""
    return "\n\n".join(dict.fromkeys(piece for piece in pieces if piece)) + "\n"
