"""The tree from source functions down to ECalls, and on to the calls nested in them."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from callfold.store import Frame, Function, Stack
from callfold.store.arrays import Ints, counted, paired
from callfold.store.table import NONE, CallTable

_Step = tuple[str, str, str]


@dataclass
class CallNode:
    name: str
    kind: str  # "function", "ecall" or "ocall"
    enclave: str = ""  # the file of a call's enclave
    count: int = 0  # of the calls themselves; 0 for a function
    duration_ns: int = 0  # of the calls themselves, with those nested in them
    transitions: int = 0  # at and below this node
    children: dict[_Step, "CallNode"] = field(default_factory=dict)


def program_frames(stack: Stack, name: str) -> list[Frame]:
    """An ECall's stack without the C library's start-up frames, and without the proxy."""
    frames = stack.frames
    last = frames[-1].function if frames else ""
    # With --use-prefix, the proxy is <stem>_<name>, and lies in <stem>_u.c.
    if last == name or (last.endswith(f"_{name}") and frames[-1].file.endswith("_u.c")):
        frames.pop()
    functions = [frame.function for frame in frames]
    if "main" in functions:
        return frames[functions.index("main") :]
    modules = [site.module for site in stack.sites for _ in site.frames]
    first = next((n for n, module in enumerate(modules) if module != modules[0]), 0)
    return frames[first:] if first <= 2 else frames  # clone and start_thread


def call_graph(table: CallTable) -> CallNode:
    root = CallNode("", "function")
    roots = table.parent == NONE
    pairs, labels = paired(table.stack[roots], table.function[roots], len(table.functions))
    # For each different way to a call: the nodes on it, from the root down.
    ways = [_extended([root], _from_source(table.stacks[s], table.functions[f])) for s, f in pairs]
    _count(ways, labels, table.duration[roots])
    way_of = np.zeros(len(table) if table.levels else 0, np.int32)
    way_of[roots[: len(way_of)]] = labels[: len(way_of)]
    for rows in table.levels:
        pairs, labels = paired(
            way_of[table.parent[rows]], table.function[rows], len(table.functions)
        )
        ways = [_extended(ways[above], [_call_step(table.functions[f])]) for above, f in pairs]
        _count(ways, labels, table.duration[rows])
        way_of[rows] = labels
    return root


def _count(ways: list[list[CallNode]], labels: Ints, durations: Ints) -> None:
    counts, times = counted(labels, len(ways)), counted(labels, len(ways), durations.clip(min=0))
    for way, count, time in zip(ways, counts.tolist(), times.tolist(), strict=True):
        way[-1].count += count
        way[-1].duration_ns += time
        for node in way:
            node.transitions += count


def _extended(way: list[CallNode], steps: list[_Step]) -> list[CallNode]:
    way = list(way)
    for step in steps:
        way.append(way[-1].children.setdefault(step, CallNode(*step)))
    return way


def _from_source(stack: Stack, function: Function) -> list[_Step]:
    frames = program_frames(stack, function.name) if function.kind == "ecall" else []
    # A name repeats in recursion, and in a function that the compiler split.
    names = [name for name, _ in groupby(frame.function for frame in frames)]
    return [*((name, "function", "") for name in names), _call_step(function)]


def _call_step(function: Function) -> _Step:
    return function.name, function.kind, function.enclave.path


def transitions_by_name(root: CallNode) -> Counter[str]:
    """At and below each function and call. One that is reached twice on a way counts once."""
    counts: Counter[str] = Counter()
    pending = [(child, frozenset[str]()) for child in root.children.values()]
    for node, above in pending:
        counts[node.name] += node.transitions * (node.name not in above)
        pending += [(child, above | {node.name}) for child in node.children.values()]
    return counts
