"""Recognises the inline assembly that only does arithmetic, as cryptographic libraries have it."""

import re
from collections.abc import Collection

_FENCE = re.compile(r"([lms]fence)?")
_PAUSE = re.compile(r"pause|rep ?nop")
_ATOMIC = re.compile(r"^(?:lock ?)?(xchg|xadd|cmpxchg)|^lock ?")
_DIVISION = re.compile(r"\bi?div[bwlq]?\b")
_ARITHMETIC = re.compile(
    r"(add|adc|adcx|adox|sub|sbb|mulx?|imul|i?div|mov|movz[bw]|movs[bwl](?=[wlq])|xor|and|or|not"
    r"|neg|inc|dec|s[ah][lr]d?|ro[lr]x?|bswap|bs[fr]|[lt]zcnt|popcnt|crc32|cmov[a-z]{1,3}"
    r"|set[a-z]{1,3}|lea|test|cmp|clc|nop)[bwlq]?"
)
# An operand is named by its number, or by its register, such as "si" for %rsi.
_NAME = r"\$\{?(\d+)(?::\w\})?|%[er]?(?!sp|bp|.s\b)(\w+)"
_PLAIN = re.compile(rf"{_NAME}|\$\$-?(?:0x)?[\da-fA-F]+")
_INDIRECT = re.compile(rf"-?(?:0x)?[\da-fA-F]*\((?:{_NAME})\)")


def kind_of_assembly(quoted: str, pointers: Collection[str]) -> str:
    """Returns "fence", "pause", "arithmetic" or "atomic", or "" if it may do anything else.

    `pointers` are the names of its operands that are pointers. Arithmetic may reach memory only at
    fixed distances from these, and may change one only by adding a constant to it."""
    text = re.sub(r"\\09", " ", quoted.strip('"'))
    lines = [" ".join(line.split()) for line in re.split(r";|\\0A", text)]
    if all(map(_FENCE.fullmatch, lines)):
        return "fence"
    if _PAUSE.fullmatch("".join(lines)):
        return "pause"
    # An atomic instruction reaches the same memory as the plain one does.
    plain = [_ATOMIC.sub(lambda found: "mov" if found[1] else "", line) for line in lines]
    if not all(_is_arithmetic(line, pointers) for line in plain if line):
        return ""
    return "arithmetic" if plain == lines else "atomic"


def may_trap(quoted: str) -> bool:
    """Whether the statement divides. Unlike in C, it is defined that this may end the program."""
    return bool(_DIVISION.search(re.sub(r"\\0[9A]", " ", quoted)))


def _is_arithmetic(instruction: str, pointers: Collection[str]) -> bool:
    mnemonic, _, rest = instruction.partition(" ")
    if not _ARITHMETIC.fullmatch(mnemonic):
        return False
    is_step = mnemonic.startswith(("add", "sub")) and rest.startswith("$$")
    for operand in filter(None, map(str.strip, rest.split(","))):
        if indirect := _INDIRECT.fullmatch(operand):
            if (indirect[1] or indirect[2]) not in pointers:
                return False
            continue
        plain = _PLAIN.fullmatch(operand)
        if not plain or ((plain[1] or plain[2]) in pointers and not is_step):
            return False
    return True
