"""Folded stacks, which flamegraph.pl, inferno and speedscope read."""

from pathlib import Path

from callfold.analyzer.callgraph import CallNode, call_graph
from callfold.store import Trace
from callfold.ui.text import plain


def write_folded(trace: Trace, path: Path, *, by_time: bool) -> None:
    """A line's number is its transitions, or its nanoseconds without the calls nested in it."""
    lines = []
    pending = [(node, _frame(node)) for node in call_graph(trace.table).children.values()]
    for node, stack in pending:
        nested = sum(child.duration_ns for child in node.children.values())
        if (weight := node.duration_ns - nested if by_time else node.count) > 0:
            lines.append(f"{stack} {weight}\n")
        pending += [(child, f"{stack};{_frame(child)}") for child in node.children.values()]
    path.write_text("".join(sorted(lines)), encoding="utf-8")


def _frame(node: CallNode) -> str:
    name = plain(node.name).replace(";", "\\x3b")
    return name if node.kind == "function" else f"{name} [{plain(node.kind).replace(';', '')}]"
