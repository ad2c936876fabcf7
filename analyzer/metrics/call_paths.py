"""Gives each call its path: from `main`, through the calls that it is nested in, to itself."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from callfold.arrays import Ints, paired
from callfold.store import Frame, Function, Stack
from callfold.store.trace.call_table import NONE, CallTable


class PathEntry(NamedTuple):
    """A source function at one of its lines, or an ECall or OCall."""

    frame: Frame
    kind: str  # "function", "ecall" or "ocall"
    enclave: str  # the file of the enclave that has the call or the function

    def continues(self, name: str, kind: str) -> bool:
        """Returns whether this is only more of the entry before it, which has that name and kind.

        A name repeats in recursion, in a function that the compiler split, and in the enclave's
        function that an ECall runs.
        """
        is_same = bool(name) and self.frame.function == name
        return is_same and self.kind == "function" and kind != "ocall"


@dataclass(frozen=True)
class CallPaths:
    paths: list[tuple[PathEntry, ...]]  # Each begins with the outermost function.
    of_row: Ints  # for each row of the table, an index into `paths`


def call_paths(table: CallTable, *, with_libraries: bool = False) -> CallPaths:
    roots = table.parent == NONE
    pairs, labels = paired(table.stack[roots], table.function[roots], len(table.functions))
    # The outermost calls get one path for each stack and function. Each level of nesting then
    # extends the paths of its parents.
    paths = [_entries(table.stacks[s], table.functions[f], with_libraries) for s, f in pairs]
    if not table.levels:
        return CallPaths(paths, labels)
    of_row = np.zeros(len(table), np.int32)
    of_row[roots] = labels
    for rows in table.levels:
        calls, call_of = paired(table.stack[rows], table.function[rows], len(table.functions))
        endings = [
            _entries(table.stacks[s], called, with_libraries)
            if (called := table.functions[f]).kind == "ocall"
            else (_call_entry(called),)
            for s, f in calls
        ]
        pairs, labels = paired(of_row[table.parent[rows]], call_of, len(calls))
        of_row[rows] = labels + np.int32(len(paths))
        paths += [paths[above] + endings[ending] for above, ending in pairs]
    return CallPaths(paths, of_row)


def _entries(stack: Stack, function: Function, with_libraries: bool) -> tuple[PathEntry, ...]:
    is_ecall = function.kind == "ecall"
    frames = stack.frames if with_libraries and is_ecall else frames_to(stack, function)
    enclave = "" if is_ecall else function.enclave.path
    return *(PathEntry(frame, "function", enclave) for frame in frames), _call_entry(function)


def _call_entry(function: Function) -> PathEntry:
    return PathEntry(Frame(function.name), function.kind, function.enclave.path)


def program_frames(stack: Stack, name: str) -> list[Frame]:
    """Returns the user's own frames of an ECall's stack, from `main` on and without the proxy."""
    frames = stack.user_frames
    last = frames[-1].function if frames else ""
    if last == name or (frames and _is_proxy_by_another_name(frames[-1], name, stack)):
        frames.pop()
    functions = [frame.function for frame in frames]
    return frames[functions.index("main") :] if "main" in functions else frames


def frames_to(stack: Stack, function: Function) -> list[Frame]:
    """Returns the user's frames that lead to a call: the host's, or for an OCall the enclave's."""
    if function.kind == "ecall":
        return program_frames(stack, function.name)
    return stack.in_enclave.user_frames if stack.in_enclave else []


def _is_proxy_by_another_name(last: Frame, name: str, stack: Stack) -> bool:
    """Returns whether the last user frame is a proxy, although it lacks the ECall's name.

    With --use-prefix, the proxy is <stem>_<name>. And a call that the engine had queued is made
    under another call's proxy. In both cases the proxy lies in <stem>_u.c.
    """
    is_proxy = last.function.endswith(f"_{name}") or last != stack.sites[-1].frames[-1]
    return is_proxy and last.file.endswith("_u.c")


def own_durations(table: CallTable) -> Ints:
    """Returns each call's time without the calls nested in it, or 0 if it never returned."""
    own = table.duration.clip(min=0).astype(np.int64)
    nested = np.flatnonzero(table.parent != NONE)
    np.subtract.at(own, table.parent[nested], own[nested])
    return own.clip(min=0)
