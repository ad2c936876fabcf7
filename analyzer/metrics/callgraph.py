"""The tree from source functions down to ECalls, and on through the enclave to OCalls."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from callfold.arrays import Ints, counted, paired
from callfold.store import Frame, Function, Stack
from callfold.store.trace.call_table import NONE, CallTable

_NodeKey = tuple[str, str, str]  # a node's name, kind and enclave


@dataclass
class CallNode:
    name: str
    kind: str  # "function", "ecall" or "ocall"
    enclave: str = ""  # the file of the enclave that has the call or the function
    count: int = 0  # the number of calls; 0 for a source function
    duration_ns: int = 0  # the total time of those calls, including the calls nested in them
    transitions: int = 0  # at and below this node
    children: dict[_NodeKey, "CallNode"] = field(default_factory=dict)

    @property
    def nested_ns(self) -> int:
        """The total time of the nearest calls below this node."""
        below = self.children.values()
        return sum(node.duration_ns if node.count else node.nested_ns for node in below)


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


def call_graph(table: CallTable, *, with_libraries: bool = False) -> CallNode:
    root = CallNode("", "function")
    roots = table.parent == NONE
    pairs, labels = paired(table.stack[roots], table.function[roots], len(table.functions))
    # A path is the list of nodes from the root down to a call. The outermost calls get one path
    # for each stack and function. Each level of nesting then extends the paths of its parents.
    paths = [
        _extended([root], _keys_from_source(table.stacks[s], table.functions[f], with_libraries))
        for s, f in pairs
    ]
    _count(paths, labels, table.duration[roots])
    if not table.levels:
        return root
    path_of = np.zeros(len(table), np.int32)
    path_of[roots] = labels
    for rows in table.levels:
        calls, call_of = paired(table.stack[rows], table.function[rows], len(table.functions))
        keys = [
            _keys_from_source(table.stacks[s], called, with_libraries)
            if (called := table.functions[f]).kind == "ocall"
            else [_call_key(called)]
            for s, f in calls
        ]
        pairs, labels = paired(path_of[table.parent[rows]], call_of, len(calls))
        paths = [_extended(paths[above], _below(paths[above][-1], keys[n])) for above, n in pairs]
        _count(paths, labels, table.duration[rows])
        path_of[rows] = labels
    return root


def _below(parent: CallNode, keys: list[_NodeKey]) -> list[_NodeKey]:
    """Leaves out the enclave's function that has the ECall's name, as the ECall stands for it."""
    return keys[1:] if keys[0][:2] == (parent.name, "function") else keys


def _count(paths: list[list[CallNode]], labels: Ints, durations: Ints) -> None:
    counts, times = counted(labels, len(paths)), counted(labels, len(paths), durations.clip(min=0))
    for path, count, time in zip(paths, counts.tolist(), times.tolist(), strict=True):
        path[-1].count += count
        path[-1].duration_ns += time
        for node in path:
            node.transitions += count


def _extended(path: list[CallNode], keys: list[_NodeKey]) -> list[CallNode]:
    path = list(path)
    for key in keys:
        path.append(path[-1].children.setdefault(key, CallNode(*key)))
    return path


def _keys_from_source(stack: Stack, function: Function, with_libraries: bool) -> list[_NodeKey]:
    is_ecall = function.kind == "ecall"
    frames = stack.frames if with_libraries and is_ecall else frames_to(stack, function)
    enclave = "" if is_ecall else function.enclave.path
    # A name repeats in recursion, and in a function that the compiler split.
    names = [name for name, _ in groupby(frame.function for frame in frames)]
    return [*((name, "function", enclave) for name in names), _call_key(function)]


def _call_key(function: Function) -> _NodeKey:
    return function.name, function.kind, function.enclave.path


def transitions_by_name(root: CallNode) -> Counter[str]:
    """Counts the transitions at and below each function and call.

    If a name occurs twice on one path, as in recursion, only its outermost node counts.
    """
    counts: Counter[str] = Counter()
    pending = [(child, frozenset[str]()) for child in root.children.values()]
    for node, above in pending:
        if node.name not in above:
            counts[node.name] += node.transitions
        pending += [(child, above | {node.name}) for child in node.children.values()]
    return counts
