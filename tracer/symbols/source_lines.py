"""Turns addresses into functions, files and lines, inlined frames included."""

import os
import re
from collections import Counter
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.store import Frame
from callfold.tracer.symbols.symbolizers import symbolize, symbolizers

_POSITION = re.compile(r"(.*):(\d+)(?: \(discriminator \d+\))?")
# This matches what a compiler or a linker appends to a symbol: the kind of a clone (`.isra.0`), a
# calling convention (`.abi0`) or a version (`@@GLIBC_2.34`).
_SUFFIX = re.compile(
    r"(\.(part|isra|constprop|cold|lto_priv|localalias)(\.\d+)?|\.(llvm|__uniq)\.\d+|\.abi0)+$"
    r"| \[clone .*|@@?[A-Z][\w.]*$"
)
_TEMPLATE_ARGUMENTS = re.compile(r"(?<=\w)(?<!operator)<[^<>]*>")
_LONG_NAME = 80
_LAMBDA = "operator()"


def source_frames(path: Path, addresses: Collection[int]) -> dict[int, list[Frame]]:
    """Returns each address's frames, outermost first, from the first symbolizer that succeeds.
    Raises CallfoldError with every tool's cause if none does."""
    failures = []
    for tool in symbolizers():
        try:
            return _parsed(symbolize(tool, path, addresses))
        except CallfoldError as error:
            failures.append(str(error))
    raise CallfoldError("; ".join(failures) or "neither llvm-symbolizer nor addr2line is installed")


def _parsed(output: list[str]) -> dict[int, list[Frame]]:
    found: dict[int, list[Frame]] = {}
    frames: list[Frame] = []
    lines = iter(output)
    for line in lines:
        if re.fullmatch(r"0x[0-9a-f]+", line):
            frames = found[int(line, 16)] = []
            continue
        function = _shortened(_SUFFIX.sub("", line))
        position = _POSITION.fullmatch(next(lines, ""))
        if position and int(position[2]):
            frames.insert(0, Frame(function, os.path.normpath(position[1]), int(position[2])))
        else:
            frames.insert(0, Frame(function))
    return {address: _with_lambdas_numbered(frames) for address, frames in found.items()}


def _with_lambdas_numbered(frames: list[Frame]) -> list[Frame]:
    """Numbers the lambdas that are inlined into one another. GCC names them all `operator()`, which
    would read as recursion."""
    numbered, lambdas = frames[:1], Counter[str]()
    for caller, frame in pairwise(frames):
        if frame.function == _LAMBDA and frame[:2] != caller[:2]:
            lambdas[frame.file] += 1
        is_inner = frame.function == _LAMBDA and lambdas[frame.file] > 1
        name = f"{_LAMBDA} #{lambdas[frame.file]}" if is_inner else frame.function
        numbered.append(frame._replace(function=name))
    return numbered


def _shortened(name: str) -> str:
    """Drops the template arguments from a long C++ name, which can run to thousands of bytes."""
    if len(name) <= _LONG_NAME:
        return name
    while (shorter := _TEMPLATE_ARGUMENTS.sub("\0", name)) != name:
        name = shorter
    return name.replace("\0", "<…>")
