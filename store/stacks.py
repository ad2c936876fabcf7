"""Where in the program a call was made."""

from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple


class Frame(NamedTuple):
    function: str
    file: str = ""
    line: int = 0

    @property
    def position(self) -> str:
        """Such as `ofproto.c:120`; empty without debug information."""
        return f"{PurePosixPath(self.file).name}:{self.line}" if self.line else ""


class CodeLoop(NamedTuple):
    """A cycle in a function's machine code."""

    head: int
    depth: int  # which of the site's frames holds it in the source
    line: int


@dataclass(frozen=True, eq=False)
class Site:
    """A return address."""

    module: int
    address: int
    entry: int  # of its function
    frames: tuple[Frame, ...]  # the real function, then those inlined into it
    loops: tuple[CodeLoop, ...] = ()  # outermost first
    reaches: frozenset[int] = frozenset()  # without a new round of a loop around both


@dataclass(frozen=True, eq=False)
class Stack:
    """Outermost first. A trace has one object for each stack, so identity is equality."""

    sites: tuple[Site, ...] = ()

    @property
    def frames(self) -> list[Frame]:
        return [frame for site in self.sites for frame in site.frames]
