"""Reads the identifiers out of a C++ symbol's mangled name. Its parameters are of no interest."""

import re

_START = re.compile(r"_Z(?:T[VIT]|GV)?(N?)[rVKRO]*(St)?(?=\d)")
_LENGTH = re.compile(r"\d+")


def _identifiers(name: str) -> list[str]:
    if not (start := _START.match(name)):
        return []
    found, at = ["std"] if start[2] else [], start.end()
    while length := _LENGTH.match(name, at):
        at = length.end() + int(length[0])
        found.append(name[length.end() : at])
        if not start[1]:  # the name is not nested, so the parameters follow
            break
    return found


def source_word(name: str) -> str:
    """Returns the identifier that stands for a symbol in the user's source.

    That is `get` for `Store::get(int)`, and `Store` for its constructor and its vtable. It is ""
    for an operator and for the standard library's names."""
    if not name.startswith("_Z"):
        return name
    words = _identifiers(name)
    return words[-1] if words and words[0] != "std" else ""


def shown_name(name: str) -> str:
    """Returns a symbol's name for a message, such as `std::mutex::lock`."""
    return "::".join(word for word in _identifiers(name) if word != "__1") or name
