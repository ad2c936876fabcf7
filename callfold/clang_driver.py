"""Finds and runs the compilers that `--source` needs: clang for LLVM IR, and the build's own."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from callfold.errors import CallfoldError

CLANG_PACKAGE = "clang-19"
_NAMES = (*(f"clang-{version}" for version in range(22, 14, -1)), "clang")
_SECONDS = 600
_COMPILER_NAMES = re.compile(r"(x86_64-[\w-]+-)?(cc|c\+\+|gcc|g\+\+|clang|clang\+\+)(-[\d.]+)?")
_DEFINITION = re.compile(r"^#define (\w+) (.*)", re.M)


def find_clang() -> str:
    """Returns the path of `$CALLFOLD_CLANG`, or else of the newest clang on the PATH."""
    chosen = os.environ.get("CALLFOLD_CLANG")
    for name in [chosen] if chosen else _NAMES:
        if path := shutil.which(name):
            return path
    if chosen:
        raise CallfoldError(f"CALLFOLD_CLANG is {chosen}, and there is no such program")
    raise CallfoldError(
        f"--source needs clang, such as the package {CLANG_PACKAGE}, and finds none"
    )


def run_clang(arguments: Sequence[str | Path]) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            [find_clang(), *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired as error:
        raise CallfoldError(
            f"clang had not finished after {_SECONDS} s: is a pipe or a device included?"
        ) from error


@cache
def builtin_headers(clang: str) -> Path:
    """Returns the folder with that clang's own headers, such as <stddef.h> and <immintrin.h>."""
    folder = subprocess.check_output([clang, "-print-resource-dir"])
    return Path(os.fsdecode(folder.strip()), "include")


def installed_compiler(compiler: str) -> str:
    """Returns the path of a well-known compiler on the PATH, or "" for any other program.

    A compilation database may name any program, and no other is ever run."""
    name = Path(compiler).name
    found = shutil.which(name) if _COMPILER_NAMES.fullmatch(name) else None
    is_same = found and (compiler == name or os.path.realpath(compiler) == os.path.realpath(found))
    return found if found and is_same else ""


@cache
def predefined_macros(*command: str) -> dict[str, str]:
    """Returns the macros that a compiler defines with those options, or none if it fails."""
    done = subprocess.run(
        [*command, "-dM", "-E", "-"], input="", capture_output=True, text=True, check=False
    )
    return dict(_DEFINITION.findall("" if done.returncode else done.stdout))
