"""Helpers for the commands that start other processes."""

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
    """Returns a command that runs a module, like `python -m NAME`.

    Unlike `-m`, it imports nothing from the working folder, which may have come with someone else's
    trace.
    """
    return [sys.executable, "-c", _RUN_MODULE, name]


def preloading(library: Path, *, first: bool = False) -> dict[str, str]:
    """Returns the environment variables that preload `library` into a program.

    The library comes after any that are already in LD_PRELOAD, or before them if `first` is set.
    """

    def added(variable: str, value: object) -> dict[str, str]:
        inherited = os.environ.get(variable)
        values = [str(value), inherited] if first else [inherited, str(value)]
        return {variable: ":".join(filter(None, values))}

    if ":" in str(library):
        raise CallfoldError(f"{library} cannot be preloaded: its path has a colon")
    # Without this option, AddressSanitizer aborts a program in which its library is not loaded
    # first.
    asan = added("ASAN_OPTIONS", "verify_asan_link_order=0")
    if " " in str(library):  # LD_PRELOAD splits at spaces, and has no way to quote them.
        return asan | added("LD_LIBRARY_PATH", library.parent) | added("LD_PRELOAD", library.name)
    return asan | added("LD_PRELOAD", library)


def parents() -> dict[int, int]:
    """Maps the id of each running process to its parent's id."""
    return {int(name): _parent(int(name)) for name in os.listdir("/proc") if name.isdecimal()}


def is_descendant(pid: int) -> bool:
    """Returns whether `pid` is this process or one of its descendants."""
    while pid and pid != os.getpid():
        pid = _parent(pid)
    return bool(pid)


def descendants() -> list[int]:
    found, parent_of = [os.getpid()], parents()
    for ancestor in found:
        found += (pid for pid, parent in parent_of.items() if parent == ancestor)
    return found[1:]


def _parent(pid: int) -> int:
    """Returns the id of a process's parent, or 0 if the process has no parent or has exited."""
    try:
        return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    except (OSError, IndexError):
        return 0


def adopt_orphans(adopt: bool) -> None:
    """Sets whether orphaned descendants become children of this process.

    A daemon that detaches can then still be waited for.
    """
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(adopt), 0, 0, 0)
