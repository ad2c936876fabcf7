"""The tree from source functions down to ECalls, and on to the calls nested in them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby

from callfold.store import Call, Frame, Function, Stack

_Step = tuple[str, str, str]
_Context = tuple[Stack, Function, "_Context | None"]


@dataclass
class CallNode:
    name: str
    kind: str  # "function", "ecall" or "ocall"
    enclave: str = ""  # the file of a call's enclave
    count: int = 0  # of the calls themselves; 0 for a function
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


def call_graph(calls: Iterable[Call]) -> CallNode:
    root = CallNode("", "function")
    for context, count in Counter(map(_context, calls)).items():
        node = root
        root.transitions += count
        for key in _path(context):
            node = node.children.setdefault(key, CallNode(*key))
            node.transitions += count
        node.count += count
    return root


def _context(call: Call) -> _Context:
    return call.stack, call.function, _context(call.parent) if call.parent else None


def _path(context: _Context) -> list[_Step]:
    stack, function, parent = context
    if parent:
        above = _path(parent)
    elif function.kind == "ecall":
        names = (frame.function for frame in program_frames(stack, function.name))
        # A name repeats in recursion, and in a function that the compiler split.
        above = [(name, "function", "") for name, _ in groupby(names)]
    else:
        above = []
    return [*above, (function.name, function.kind, function.enclave.path)]
