"""Makes clang accept four things that gcc does, and that real enclaves rely on."""

import re
from pathlib import Path

# A file that gcc has preprocessed holds glibc's declarations in forms that only gcc knows.
FOR_PREPROCESSED = (
    *("-x", "c", "-D__malloc__(...)=__malloc__", "-D_Float32=float", "-D_Float32x=double"),
    *("-D_Float64=double", "-D_Float64x=long double", "-D_Float128=__float128"),
)
_VOID_ARITHMETIC = re.compile(
    r"^(.+?):\d+:\d+:\{(\d+):(\d+)-(\d+):(\d+)\}: error: arithmetic on a pointer to void$", re.M
)
_FILLED_ARRAY = re.compile(
    r"^(.+?):(\d+):\d+:\S* error: variable-sized object may not be initialized$", re.M
)
_ZEROS = re.compile(rb"(?<=\])\s*=\s*\{\s*(?:0|'\\0')?\s*\}")
_GCC_BUILTIN = re.compile(r"error: use of undeclared identifier '__(builtin_\w+)'")


def without_gcc_builtins(messages: str) -> list[str]:
    """Returns flags that turn each builtin that clang lacks into a call of an undefined function.

    Then only the calls that reach one are unknown, and not all of the file. Most are vector
    instructions, whose result has the type of their first argument."""
    return [
        f"-D__{name}(first, ...)=({{ extern void gcc_{name}(void); gcc_{name}(); first; }})"
        for name in dict.fromkeys(_GCC_BUILTIN.findall(messages))
    ]


def in_clangs_dialect(path: Path, messages: str) -> bytes | None:
    """Returns the file as clang accepts it, or None if it has no error that this mends."""
    text = path.read_bytes()
    lines = text.split(b"\n")
    _cast_void_pointers(lines, path, messages)
    # g++ lets a variable array start as zeros. The analysis takes it to hold any numbers anyway.
    for file, line in _FILLED_ARRAY.findall(messages):
        if Path(file) == path:
            lines[int(line) - 1] = _ZEROS.sub(b"", lines[int(line) - 1])
    return mended if (mended := b"\n".join(lines)) != text else None


def _cast_void_pointers(lines: list[bytes], path: Path, messages: str) -> None:
    """Casts each `void *` that clang refuses to add to, since g++ takes it for a `char *`."""
    found = {
        tuple(map(int, places))
        for file, *places in _VOID_ARITHMETIC.findall(messages)
        if Path(file) == path
    }
    insertions = [(line, column, b"((char *)") for line, column, _, _ in found]
    insertions += [(line, column, b")") for _, _, line, column in found]
    for line, column, text in sorted(insertions, reverse=True):
        lines[line - 1] = lines[line - 1][: column - 1] + text + lines[line - 1][column - 1 :]
