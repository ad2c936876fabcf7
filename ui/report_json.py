"""What `callfold report --json` prints."""

from collections import Counter
from dataclasses import asdict

from callfold.analyzer import Analysis
from callfold.analyzer.callgraph import CallNode
from callfold.analyzer.formulas import Formula, infer_formula
from callfold.analyzer.waits import Party
from callfold.store import Frame


def report_json(analysis: Analysis) -> dict[str, object]:
    trace, (least, most) = analysis.trace, analysis.crossings
    cost = {"inside_ns": trace.tracer_inside_ns, "total_ns": trace.tracer_total_ns}
    return {
        "backend": trace.backend,
        "command": trace.command,
        "transitions": analysis.transitions,
        "crossings": most if least == most else [least, most],
        "lost": trace.lost,
        "partial": trace.partial,
        "subtracted": cost if any(cost.values()) else None,
        "calls": [asdict(row) for row in analysis.calls],
        "patterns": [
            {
                "kind": pattern.kind,
                "calls": pattern.calls,
                **_formula(pattern.place, pattern.formula, len(pattern.shape.passes)),
                "transitions": pattern.transitions,
                "gap_ns": pattern.gap_ns,
            }
            for pattern in analysis.folds
        ],
        "functions": [
            _formula(shape.frame, infer_formula(shape), len(shape.passes))
            for shape in analysis.functions
        ],
        "call_graph": _edges(analysis.graph),
        "waits": [
            {**vars(row), "sleeper": _party(row.sleeper), "waker": row.waker and _party(row.waker)}
            for row in analysis.waits
        ],
        "paging": [asdict(row) for row in analysis.paging],
    }


def _formula(frame: Frame, formula: Formula, instances: int) -> dict[str, object]:
    return {
        **{key: value or None for key, value in frame._asdict().items()},
        "expression": formula.expression,
        "formula": str(formula),
        "variables": formula.variables,
        "instances": instances,
    }


def _edges(root: CallNode) -> list[dict[str, object]]:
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
