"""The facts about the host on which the rewrites of OCalls rest.

Each is an upper bound. A reason is a sentence with file:line, or "" if the source rules it out.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class OcallFunction:
    """What the function behind one OCall may do."""

    unknown: str = ""  # The analysis gave up, and every other reason is set too.
    # One call more or less could be noticed. Its own output buffers and errno do not count.
    effects: str = ""
    # It reads or writes the program's memory. Its locals, constants, its copied buffers, errno and
    # the streams of the C and C++ libraries do not count.
    state: str = ""
    thread_bound: str = ""  # It matters which thread runs it.
    # It waits without limit. Printing to the standard output or error stream does not count.
    blocks: str = ""
    failure: str = ""  # It may not return. A failed assert does not count.
    clock: str = ""  # It reads a clock or random numbers.
    # It may fault or hang if it is called again, at any later time, with the arguments and the
    # buffer contents of an earlier call.
    harm: str = ""
    # It never reads these [in, out] buffers. It may still leave some or all of their bytes as they
    # were, as stat does when it fails.
    overwritten: frozenset[str] = frozenset()


@dataclass(frozen=True)
class HostFacts:
    functions: Mapping[str, OcallFunction]  # It has every OCall of the layout.
    # The host has a volatile or atomic access to memory whose address the enclave might know.
    watches_memory: str = ""
    shares_memory: str = ""  # The host maps a file or shared memory.
    handles_signals: str = ""  # The host installs a signal handler.
    files: tuple[Path, ...] = ()  # The facts rest on these files. A tree with no host has none.


def function_that_may_do_anything(why: str) -> OcallFunction:
    return OcallFunction(why, why, why, why, why, why, why, why)
