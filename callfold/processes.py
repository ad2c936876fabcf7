"""For the commands that start other processes."""

import ctypes
import os
import sys
from pathlib import Path

from callfold.errors import CallfoldError

_PR_SET_CHILD_SUBREAPER = 36
_RUN_MODULE = (
    "import sys; sys.path[:] = filter(None, sys.path); import runpy;"
    "runpy.run_module(sys.argv.pop(1), run_name='__main__')"
)


def python_module(name: str) -> list[str]:
    """As `python -m NAME`, which would import from a folder that came with someone's trace."""
    return [sys.executable, "-c", _RUN_MODULE, name]


def preloading(library: Path, *, first: bool = False) -> dict[str, str]:
    """The environment variables that load it, after any other preloaded library or before."""

    def added(variable: str, value: object) -> dict[str, str]:
        values = [os.environ.get(variable), str(value)]
        return {variable: ":".join(filter(None, values[:: -1 if first else 1]))}

    if ":" in str(library):
        raise CallfoldError(f"{library} cannot be preloaded: its path has a colon")
    if " " in str(library):  # LD_PRELOAD has no way to quote one
        return added("LD_LIBRARY_PATH", library.parent) | added("LD_PRELOAD", library.name)
    return added("LD_PRELOAD", library)


def adopt_orphans(adopt: bool) -> None:
    """A daemon that detaches becomes our child, so we learn when it ends."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(adopt), 0, 0, 0)
