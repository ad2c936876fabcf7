"""compile_commands.json, cut down to the flags that change what a file means."""

import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from callfold.errors import CallfoldError
from callfold.paths import read_text

NAME = "compile_commands.json"
# Nothing else is passed on: other flags can load plugins and write files.
_WITH_PATH = ("-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros", "--sysroot")
_WITH_WORD = ("-D", "-U", "-x")
_ALONE = re.compile(
    r"-std=.*|-ansi|-nostdinc(\+\+)?|-pthread|-f(un)?signed-char|-fshort-(enums|wchar)|"
    r"-f(no-)?strict-aliasing|"
    r"-fms-extensions|-march=.*|-m(no-)?avx512(f|bw|cd|dq|vl)|"
    r"-m(no-)?(sse|ssse|avx|aes|pclmul|rdrnd|rdseed|bmi|popcnt|sha|fma|f16c|adx|lzcnt)[\d.]*"
)
_OPTIMIZATION = re.compile(r"-O([0-9sgz]|fast)?")


class CompileCommand(NamedTuple):
    source: Path
    compiler: str  # as the command spells it
    flags: tuple[str, ...]
    optimization: str  # the last option such as -O2, which is not among the flags


def read_commands(path: Path) -> Iterator[CompileCommand]:
    try:
        for entry in json.loads(read_text(path)):
            folder = path.parent / entry["directory"]
            words = entry.get("arguments") or shlex.split(entry["command"])
            flags = list(_flags(iter(words), folder))
            levels = ["-O0", *filter(_OPTIMIZATION.fullmatch, flags)]
            others = tuple(flag for flag in flags if flag not in levels)
            compiler = next(iter(words), "")
            yield CompileCommand((folder / entry["file"]).resolve(), compiler, others, levels[-1])
    except KeyError as error:
        raise CallfoldError(f"{path}: an entry has no {error}") from error
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise CallfoldError(f"{path} is not a compilation database: {error}") from error


def _flags(words: Iterator[str], folder: Path) -> Iterator[str]:
    for word in words:
        if word.startswith("@"):
            yield from _flags(iter(shlex.split(read_text(folder / word[1:]))), folder)
        elif word.startswith("-Wp,"):
            yield from _flags(iter(word.split(",")[1:]), folder)
        elif _ALONE.fullmatch(word) or _OPTIMIZATION.fullmatch(word):
            yield word
        elif flag := next(filter(word.startswith, _WITH_PATH + _WITH_WORD), None):
            value = word.removeprefix(flag).removeprefix("=") or next(words, "")
            is_path = flag in _WITH_PATH and (flag != "-include" or (folder / value).exists())
            yield from (flag, str(folder / value) if is_path else value)
