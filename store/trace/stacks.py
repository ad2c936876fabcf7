"""The call stack of a recorded call, with the source lines and loops of its return addresses."""

from dataclasses import dataclass
from enum import Enum, auto
from pathlib import PurePosixPath
from typing import NamedTuple


class Frame(NamedTuple):
    function: str
    file: str = ""
    line: int = 0

    @property
    def position(self) -> str:
        """The file's name and the line, as in `ofproto.c:120`. Empty without debug information."""
        return f"{PurePosixPath(self.file).name}:{self.line}" if self.line else ""


class Owner(Enum):
    """Whose code a frame is."""

    USER = auto()
    LIBRARY = auto()  # a language's standard library, runtime or generated stubs
    # An interpreter or virtual machine, whose frames do not show the program that it runs.
    INTERPRETER = auto()
    CALLFOLD = auto()  # callfold's own code, the uRTS, or what leads into and out of an enclave


class CodeLoop(NamedTuple):
    """A cycle in a function's machine code."""

    head: int  # the address of the loop's first instruction
    depth: int  # the index in `Site.frames` of the function whose source has the loop
    line: int


@dataclass(frozen=True, eq=False)
class Site:
    """A return address, with its source lines and the control flow around it."""

    module: int
    address: int
    entry: int  # the address at which its function starts
    frames: tuple[Frame, ...]  # the real function, then those inlined into it
    loops: tuple[CodeLoop, ...] = ()  # the loops around the address, outermost first
    # The addresses of the sites that can come next without starting a new round of a loop that
    # encloses both.
    reaches: frozenset[int] = frozenset()
    owners: tuple[Owner, ...] = ()  # one for each frame; if empty, all frames are the user's

    def owned_frames(self) -> list[tuple[Frame, Owner]]:
        owners = self.owners or [Owner.USER] * len(self.frames)
        return list(zip(self.frames, owners, strict=True))


@dataclass(frozen=True, eq=False)
class Stack:
    """A call's return addresses, outermost first.

    A trace has one object for each distinct stack, so stacks are compared by identity.
    """

    sites: tuple[Site, ...] = ()  # the host's
    # An OCall's stack inside a debug enclave, if it was recorded and has a frame of the user's.
    # OCalls that were made from the same place share this object, wherever their ECalls were made.
    in_enclave: "Stack | None" = None

    @property
    def frames(self) -> list[Frame]:
        return [frame for site in self.sites for frame in site.frames]

    @property
    def user_frames(self) -> list[Frame]:
        """The frames that do not belong to a language's library, an interpreter or callfold."""
        owned = (pair for site in self.sites for pair in site.owned_frames())
        return [frame for frame, owner in owned if owner is Owner.USER]
