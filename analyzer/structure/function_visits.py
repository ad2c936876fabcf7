"""Counts how often each function on the way to an ECall ran, and how it went on from call to call.

The trace has no event for a function's entry. But the step between two successive stacks of a
thread (see stack_steps.py) says which functions have returned in between. Equal steps are counted
together in NumPy, so this covers every call of a long trace.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from callfold.analyzer.metrics.totals import transition_rows
from callfold.analyzer.structure.stack_levels import Level
from callfold.analyzer.structure.stack_steps import PAUSE_NS, Steps
from callfold.arrays import Ints, chunks, counted, grouped, paired, rows_of
from callfold.store import Frame, Stack
from callfold.store.trace.call_table import NONE, CallTable

_START = -1  # stands for the path before a thread's first call


@dataclass(eq=False)
class Visited:
    """A function under one chain of callers, or an outermost ECall."""

    frame: Frame  # the function with one of its lines, or just the ECall's name
    is_ecall: bool = False
    is_called_in_loop: bool = False  # in a loop of its direct caller
    visits: int = 0  # how often it was entered and went on to make an ECall
    transitions: int = 0  # with those of its callees, and with nested calls
    moves: int = 0  # how often it went on from one callee to another, without a new round
    quick_moves: int = 0  # those that it made without a pause
    threads: set[int] = field(default_factory=set)
    callees: dict[tuple[str, bool], "Visited"] = field(default_factory=dict)


class Visits(NamedTuple):
    root: Visited  # Its callees are the outermost functions of the threads.
    by_thread: Counter[int]  # the transitions of each thread


class _Entered(NamedTuple):
    """One node of a call's path."""

    node: Visited
    level: int  # the index of the stack's level that calls it
    may_repeat: bool  # whether any of its callers has a loop around it


class _Path(NamedTuple):
    stack: Stack
    entries: list[_Entered]


def function_visits(table: CallTable) -> Visits:
    rows = rows_of((table.parent == NONE) & table.where(lambda function: function.kind == "ecall"))
    places, path_of = paired(table.stack[rows], table.function[rows], len(table.functions))
    steps = Steps({table.stacks[stack] for stack, _ in places})
    root = Visited(Frame(""))
    paths = [
        _path(root, table.stacks[stack], steps, table.functions[function].name)
        for stack, function in places
    ]
    weights = _transitions_under(table)[rows]
    by_thread: Counter[int] = Counter()
    taken: Counter[tuple[int, int, bool]] = Counter()
    for thread, own in grouped(table.thread[rows]):
        own_paths = path_of[own]
        sums = counted(own_paths, len(paths), weights[own])
        by_thread[thread] = int(sums.sum())
        for index in np.flatnonzero(sums).tolist():
            for entry in paths[index].entries:
                entry.node.transitions += int(sums[index])
                entry.node.threads.add(thread)
        taken += _steps_taken(table, rows[own], own_paths, len(paths))
    _count_visits(paths, steps, taken)
    return Visits(root, by_thread)


def _transitions_under(table: CallTable) -> Ints:
    """Returns for each row its own transition, and those of the calls nested in it."""
    if not table.levels:
        return transition_rows(table).view(np.int8)
    under = transition_rows(table).astype(np.int32)
    for rows in reversed(table.levels):
        np.add.at(under, table.parent[rows], under[rows])
    return under


def _path(root: Visited, stack: Stack, steps: Steps, ecall: str) -> _Path:
    levels = steps.levels[stack]
    calls = [index for index, level in enumerate(levels) if level.loop is None]
    if len(calls) > 1 and _is_proxy(levels[calls[-1]], ecall):
        calls.pop()
    # Each call enters the function in which the next call lies, and the last one enters the ECall.
    frames = [*(levels[index].frame for index in calls[1:]), Frame(ecall)]
    entries: list[_Entered] = []
    node, may_repeat = root, False
    for index, frame in zip(calls, frames, strict=True):
        is_ecall, is_in_loop = index == calls[-1], levels[index - 1].loop is not None and index > 0
        key = frame.function, is_ecall
        node = node.callees.setdefault(key, Visited(frame, is_ecall))
        node.is_called_in_loop |= is_in_loop
        may_repeat |= is_in_loop
        entries.append(_Entered(node, index, may_repeat))
    return _Path(stack, entries)


def _is_proxy(level: Level, ecall: str) -> bool:
    return level.frame.function == ecall or level.frame.file.endswith("_u.c")


def _steps_taken(
    table: CallTable, rows: Ints, paths: Ints, n_paths: int
) -> Counter[tuple[int, int, bool]]:
    """Counts one thread's steps by the path before, the path after, and whether it paused."""
    taken = Counter({(_START, int(paths[0]), False): 1})
    for part in chunks(len(rows) - 1):
        later = slice(part.start + 1, part.stop + 1)
        pauses = table.gaps(rows[part], rows[later]) > PAUSE_NS
        pairs, labels = paired(2 * paths[part].astype(np.int64) + pauses, paths[later], n_paths)
        for (before, after), count in zip(pairs, counted(labels, len(pairs)).tolist(), strict=True):
            taken[before // 2, after, bool(before % 2)] += count
    return taken


def _count_visits(paths: list[_Path], steps: Steps, taken: Counter[tuple[int, int, bool]]) -> None:
    """Adds up the visits and moves that the steps show.

    The stacks cannot show that a function with a loop returned and was called again, if no other
    ECall came in between. A pause shows it, if the next call is one with which the function begins.
    """
    begins: set[tuple[Visited, int]] = set()
    unsure: list[tuple[Visited, int, int]] = []
    for (before, after, paused), count in taken.items():
        entries, kept, new_round = paths[after].entries, 0, False
        if before != _START:
            kept, new_round = steps[paths[before].stack, paths[after].stack]
        still_open = [entry for entry in entries[:-1] if entry.level < kept]
        for entry in entries[len(still_open) :]:
            entry.node.visits += count
            begins.add((entry.node, after))
        if still_open and not new_round:
            still_open[-1].node.moves += count
            still_open[-1].node.quick_moves += 0 if paused else count
        if paused:
            unsure += [(entry.node, after, count) for entry in still_open if entry.may_repeat]
    for node, after, count in unsure:
        if (node, after) in begins:
            node.visits += count
