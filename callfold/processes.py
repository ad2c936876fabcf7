"""For the commands that run a program under a preloaded library."""

import ctypes
import os
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36


def preloading(library: Path, *, first: bool = False) -> dict[str, str]:
    """The environment variables that load it, after any other preloaded library or before."""

    def added(variable: str, value: object) -> dict[str, str]:
        values = [os.environ.get(variable), str(value)]
        return {variable: ":".join(filter(None, values[:: -1 if first else 1]))}

    if " " in str(library):  # LD_PRELOAD has no way to quote one
        return added("LD_LIBRARY_PATH", library.parent) | added("LD_PRELOAD", library.name)
    return added("LD_PRELOAD", library)


def adopt_orphans(adopt: bool) -> None:
    """A daemon that detaches becomes our child, so we learn when it ends."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(adopt), 0, 0, 0)
