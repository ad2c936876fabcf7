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
        input="".join(f"{address:#x}\n" for address in addresses).encode(),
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
        function = _CLONE_SUFFIX.sub("", line)
        position = _POSITION.fullmatch(next(lines, ""))
        if position and int(position[2]):
            frames.insert(0, Frame(function, os.path.normpath(position[1]), int(position[2])))
        else:
            frames.insert(0, Frame(function))
    return found
