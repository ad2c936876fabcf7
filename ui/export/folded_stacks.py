"""Exports folded stacks, the format that flamegraph.pl, inferno and speedscope read."""

from dataclasses import replace
from pathlib import Path

from callfold.analyzer.metrics.callgraph import CallNode, call_graph
from callfold.analyzer.metrics.exits import exits_with_nested
from callfold.store import Trace
from callfold.ui.display.text import plain, with_kind


def write_folded(trace: Trace, path: Path, weight: str) -> None:
    """Writes a line for each stack, such as `main;forward;flow_lookup [ecall] 45`.

    `weight` says what the number counts: transitions, time or exits. The time and exits of nested
    calls count only on the nested calls' own lines.
    """
    table = trace.table
    if weight == "exits":
        # Exits add up over nested calls just as durations do, so they take the durations' place.
        table = replace(table, duration=exits_with_nested(trace))
    lines = []
    pending = [(node, _frame(node)) for node in call_graph(table).children.values()]
    for node, stack in pending:
        number = (
            node.own_transitions if weight == "transitions" else node.duration_ns - node.nested_ns
        )
        if number > 0:
            lines.append(f"{stack} {number}\n")
        pending += [(child, f"{stack};{_frame(child)}") for child in node.children.values()]
    path.write_text("".join(sorted(lines)), encoding="utf-8")


def _frame(node: CallNode) -> str:
    return plain(with_kind(node.name, node.kind)).replace(";", "\\x3b")
