"""Says what a patch cannot prove, in few enough words that someone will read them."""

import re
from collections.abc import Iterable

_SHOWN = 4
_KINDS = {
    "calls that callfold cannot see into run in between: {}": r".* calls (\w+), whose source .*",
    "calls through pointers run in between, at {}": r"(\S+) calls through a pointer",
    "locks are taken and released in between, at {}": r"(\S+) uses a lock",
    "other threads may be told, at {}": r"(\S+) (?:uses a volatile or|may be an) atomic.*",
    "recursive functions run in between: {}": r"(\w+) calls itself",
    "an aliased write could change what is read ahead: {}": r"(`.*?`) may be aliased .*",
    "the loop's rounds are gathered ahead, though its body may change {}": (
        r"the loop's body may change (.*), on which .*"
    ),
    "getters are asked ahead of calls that may create what they name: {}": (
        r"\w+ is asked ahead of (\w+), which .*"
    ),
    "the enclave may keep a user_check pointer, and use that memory: {}": (
        r"the enclave may keep (.*), and use .*"
    ),
}


def condensed(doubts: Iterable[str]) -> list[str]:
    """Those of one kind become one, after those that have no kind."""
    alone: list[str] = []
    found: dict[str, dict[str, None]] = {kind: {} for kind in _KINDS}
    for doubt in doubts:
        for kind, pattern in _KINDS.items():
            if match := re.fullmatch(pattern, doubt):
                found[kind][match[1]] = None
                break
        else:
            alone.append(doubt)
    return alone + [kind.format(_some(list(items))) for kind, items in found.items() if items]


def listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _some(items: list[str]) -> str:
    return ", ".join(items[:_SHOWN]) + f" and {len(items) - _SHOWN} more" * (len(items) > _SHOWN)
