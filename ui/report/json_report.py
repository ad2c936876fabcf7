"""What `callfold report --json` prints."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

from callfold.analyzer import Analysis, Pattern
from callfold.analyzer.metrics.callgraph import CallNode
from callfold.analyzer.metrics.totals import Totals
from callfold.analyzer.metrics.waits import Party
from callfold.analyzer.patterns.interface_hints import InterfaceHints
from callfold.analyzer.structure.formulas import infer_formula
from callfold.analyzer.structure.shapes import Shape, count_passes
from callfold.store import Frame
from callfold.ui.report.memory_section import exits_json, working_set_json


def report_json(
    analysis: Analysis, hints: Sequence[InterfaceHints], epc_bytes: int
) -> dict[str, object]:
    trace = analysis.trace
    cost = {"inside_ns": trace.tracer_inside_ns, "total_ns": trace.tracer_total_ns}
    return {
        "backend": trace.backend,
        "command": trace.command,
        "transitions": analysis.transitions,
        "crossings": crossings_json(analysis.totals),
        "lost": trace.lost,
        "partial": trace.partial,
        "selection": str(trace.selection) or None,
        "cost_model": analysis.costs.source,
        "predicted_ns": {
            "transitions": round(analysis.totals.transitions_ns),
            "copies": round(analysis.totals.copies_ns),
        },
        "run_ns": analysis.totals.run_ns,
        "requests": [asdict(request) for request in analysis.requests],
        "subtracted": cost if any(cost.values()) else None,
        "calls": [asdict(row) for row in analysis.calls],
        "examined": analysis.examined,
        "estimated": analysis.is_estimate,
        "patterns": list(map(pattern_json, analysis.patterns)),
        "functions": list(map(_function, analysis.functions)),
        "interface": [asdict(one) for one in hints],
        "call_graph": _edges(analysis.graph),
        "waits": [
            {
                **vars(row),
                "sleeper": _party(row.sleeper),
                "waker": _party(row.waker) if row.waker else None,
            }
            for row in analysis.waits
        ],
        "paging": [asdict(row) for row in analysis.paging],
        "working_set": working_set_json(trace, epc_bytes),
        "exits": exits_json(trace),
    }


def crossings_json(totals: Totals) -> int | list[int]:
    """Returns the number of crossings, or [least, most] if the trace gives only a range."""
    least, most = totals.crossings
    return most if least == most else [least, most]


def pattern_json(pattern: Pattern) -> dict[str, object]:
    return {
        "kind": pattern.kind,
        "calls": pattern.calls,
        **_place(pattern.place),
        "expression": pattern.expression,
        "formula": pattern.formula,
        "variables": pattern.variables,
        "instances": pattern.instances,
        "agreeing": pattern.agreeing,
        "transitions": pattern.transitions,
        "predicted_ns_wasted": round(pattern.wasted_ns),
        **pattern.details,
    }


def _function(shape: Shape) -> dict[str, object]:
    formula = infer_formula(shape)
    return {
        **_place(shape.frame),
        "expression": formula.expression,
        "formula": str(formula),
        "variables": formula.variables,
        "instances": count_passes(shape.passes),
    }


def _place(frame: Frame) -> dict[str, object]:
    return {key: value or None for key, value in frame._asdict().items()}


def _edges(root: CallNode) -> list[dict[str, object]]:
    """Lists the call graph's edges, the heaviest first. Equal edges are summed over all paths."""
    edges: Counter[tuple[str, str, str, str]] = Counter()
    pending = [root]
    for node in pending:
        for child in node.children.values():
            if node is not root or child.kind != "function":
                edges[node.name, child.name, child.kind, child.enclave] += child.transitions
            pending.append(child)
    return [
        {
            "caller": caller or None,
            "callee": callee,
            "kind": kind,
            "enclave": enclave or None,
            "transitions": count,
        }
        for (caller, callee, kind, enclave), count in edges.most_common()
    ]


def _party(party: Party) -> dict[str, object]:
    thread = party.thread
    return {"pid": thread.pid, "tid": thread.tid, "name": thread.name, "ecall": party.ecall}
