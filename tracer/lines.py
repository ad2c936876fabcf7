"""Turns addresses into functions, files and lines, inlined frames included, with addr2line."""

import os
import re
import subprocess
from collections.abc import Collection
from pathlib import Path

from callfold.store import Frame
from callfold.tracer.debug_files import debug_file

_POSITION = re.compile(r"(.*):(\d+)(?: \(discriminator \d+\))?")
_CLONE_SUFFIX = re.compile(r"(\.(part|isra|constprop|cold|lto_priv)(\.\d+)?)+$| \[clone .*")
_TEMPLATE_ARGUMENTS = re.compile(r"(?<=\w)(?<!operator)<[^<>]*>")
_LONG_NAME = 80


def source_frames(path: Path, addresses: Collection[int]) -> dict[int, list[Frame]]:
    """Each address's frames, outermost first. Raises OSError if there is no addr2line."""
    done = subprocess.run(
        [
            "addr2line",
            "--addresses",
            "--functions",
            "--inlines",
            "--demangle",
            "--exe",
            debug_file(path),
        ],
        # Twice: the first time, it names a static C++ function after the one that inlined it.
        input="".join(f"{address:#x}\n" * 2 for address in addresses).encode(),
        capture_output=True,
        check=False,
    )
    found: dict[int, list[Frame]] = {}
    frames: list[Frame] = []
    lines = iter(os.fsdecode(done.stdout).split("\n")[:-1])
    for line in lines:
        if re.fullmatch(r"0x[0-9a-f]+", line):
            frames = found[int(line, 16)] = []
            continue
        function = _shortened(_CLONE_SUFFIX.sub("", line))
        position = _POSITION.fullmatch(next(lines, ""))
        if position and int(position[2]):
            frames.insert(0, Frame(function, os.path.normpath(position[1]), int(position[2])))
        else:
            frames.insert(0, Frame(function))
    return found


def _shortened(name: str) -> str:
    """C++ names can run to thousands of characters: drop the arguments of their templates."""
    if len(name) <= _LONG_NAME:
        return name
    while (shorter := _TEMPLATE_ARGUMENTS.sub("\0", name)) != name:
        name = shorter
    return name.replace("\0", "<…>")
