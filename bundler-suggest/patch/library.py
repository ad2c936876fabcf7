"""What is known of a function by its name or its declaration alone."""

import re

from clang.cindex import Cursor

from callfold.suggest.source import cursors

_LOCKS = re.compile(r"(?:^|_)(?:rd|wr|try|timed|spin)*lock(?:_|$)|^sem_(?:try|timed)?wait$", re.I)
_UNLOCKS = re.compile(r"(?:^|_)unlock(?:_|$)|^sem_post$|c(?:o)?nd_(?:timed)?wait", re.I)
READS = re.compile(
    r"(__builtin_)?(str(n?len|n?cmp|r?chr)|mem(cmp|chr)|l*abs|(hton|ntoh)[sl]|expect|"
    r"_*bswap_?\d+|(clz|ctz|popcount|ffs)l*|constant_p|prefetch)"
)
ALLOCATES = ("malloc", "calloc", "realloc", "aligned_alloc", "free")
FILLS = re.compile(r"(__builtin_)?(mem(cpy|move|set)|strn?(cpy|cat)|sn?printf)")
PRINTS = re.compile(r"f?(printf|puts|putc)|putchar|fflush|warnx?|perror")
_CRASHES = re.compile(r"abort|assert|panic|trap|unreachable", re.I)


def lock_change(name: str) -> int:
    return -1 if _UNLOCKS.search(name) else 1 if _LOCKS.search(name) else 0


def never_returns(function: Cursor) -> bool:
    described = function.type.spelling + cursors.attributes(function)
    return "noreturn" in described.lower() or function.spelling == "__builtin_unreachable"


def is_crash(name: str) -> bool:
    """Whether a function that never returns is for bugs, unlike `exit` and `longjmp`."""
    return bool(_CRASHES.search(name))
