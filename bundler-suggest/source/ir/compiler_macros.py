"""Lets clang pose as the compiler that a compile command names.

Code that tests `__clang__`, `__GNUC__` or `__OPTIMIZE__` then takes the same branch as in
the build.
"""

import re
from itertools import pairwise

from callfold.clang_driver import find_clang, installed_compiler, predefined_macros
from callfold.suggest.source.commands import CompileCommand

# These macros tell the compilers apart, or their options.
COMPILER_MACROS = re.compile(r"__(clang\w*|llvm__|GNU[CG]_\w*|OPTIMIZE\w*|NO_INLINE__)")
# libc++ chooses its builtins by the compiler, so it must learn the true one first.
_CXX_LIBRARY_FIRST = """\
#if defined(__cplusplus) && __has_include(<__config>)
#include <__config>
#endif
"""


def posing_header(command: CompileCommand, *, is_cxx: bool) -> str:
    """Returns a header that gives the compiler's macros the build's values, or "" if none can.

    The system's headers would use extensions that clang lacks, so only a file that is compiled
    without them qualifies. All of an enclave's files are, on Intel's SDK."""
    compiler = installed_compiler(command.compiler)
    if not (compiler and "-nostdinc" in command.flags):
        return ""
    language = "c++" if is_cxx else "c"
    own = (
        flag + value
        for flag, value in pairwise(command.flags)
        if flag in ("-D", "-U") and COMPILER_MACROS.match(value)
    )
    standard = (flag for flag in command.flags if flag.startswith(("-std=", "-ansi")))
    theirs = _macros(compiler, "-x", language, command.optimization, *standard, *own)
    if not theirs:
        return ""
    ours = _macros(find_clang(), "-x", language, "-O1")
    lines = [f"#undef {name}\n" for name in sorted({*ours, *theirs})]
    lines += [f"#define {name} {value}\n" for name, value in theirs.items()]
    return _CXX_LIBRARY_FIRST + "".join(lines)


def _macros(*command: str) -> dict[str, str]:
    defined = predefined_macros(*command)
    return {name: value for name, value in defined.items() if COMPILER_MACROS.fullmatch(name)}
