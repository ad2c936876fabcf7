"""callfold report"""

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import click

from callfold.analyzer import Analysis, Pattern, analyze
from callfold.analyzer.callgraph import CallNode
from callfold.analyzer.formulas import Formula, infer_formula
from callfold.store import Frame, read_trace
from callfold.ui.options import PATH, json_option, note, print_json
from callfold.ui.output import heading, place, say, table, warn_about
from callfold.ui.text import counted, duration

_SHOWN = 15
_SMALLEST_SHARE = 0.02


@click.command(epilog="Example: callfold report trace.db")
@click.argument("trace", type=PATH)
@click.option("--all", "everything", is_flag=True, help="Show the small entries too.")
@json_option
def report(trace: Path, everything: bool, as_json: bool) -> None:
    """Show a trace's statistics, call graph, loops and sequences."""
    analysis = analyze(read_trace(trace))
    warn_about(analysis.trace)
    if as_json:
        print_json(_as_json(analysis))
    else:
        show_report(analysis, everything=everything)
        note(f"next: callfold suggest {shlex.quote(str(trace))}")


def show_report(analysis: Analysis, *, everything: bool = False) -> None:
    trace, limit = analysis.trace, None if everything else _SHOWN
    threads = counted(len({call.thread for call in trace.calls}), "thread")
    say(
        f"{counted(analysis.transitions, 'transition')} on {threads}, {trace.lost:,} lost",
        style="bold",
    )
    say(f"Backend: {trace.backend}")

    heading("Calls")
    table(
        ["call", "kind", "count>", "failed>", "median>", "p99>", "total>"],
        (
            [
                f"{row.name} ({row.unfinished} unfinished)" if row.unfinished else row.name,
                row.kind,
                f"{row.count:,}",
                f"{row.failed:,}",
                *map(duration, (row.median_ns, row.p99_ns, row.total_ns)),
            ]
            for row in analysis.calls[:limit]
        ),
    )
    _say_hidden(len(analysis.calls), limit)

    heading("Call graph")
    smallest = 0 if everything else _SMALLEST_SHARE * analysis.graph.transitions
    table(["transitions>", "function"], _graph_rows(analysis.graph, smallest, ""))

    heading("Loops and sequences")
    for pattern in analysis.patterns[:limit]:
        _show_pattern(pattern)
    _say_hidden(len(analysis.patterns), limit)
    if not analysis.patterns:
        say("None.")


def _say_hidden(total: int, limit: int | None) -> None:
    if limit and total > limit:
        say(f"and {total - limit} more: see --all", style="dim")


def _show_pattern(pattern: Pattern) -> None:
    formula = pattern.formula
    ranges = "".join(
        f", {name} = {low:,}" + f" to {high:,}" * (low != high)
        for name, (low, high) in formula.variables.items()
    )
    times = counted(len(pattern.shape.passes), "time")
    say(f"{pattern.kind} in {place(pattern.place)}", style="bold")
    say(formula.expression, style="cyan", indent=4)
    say(f"{formula} transitions{ranges}; {times}, {pattern.transitions:,} in all", indent=4)


def _graph_rows(node: CallNode, smallest: float, indent: str) -> Iterator[list[str]]:
    for child in sorted(node.children.values(), key=lambda child: -child.transitions):
        if child.transitions >= smallest:
            chain = [child]
            while chain[-1].kind == "function" and len(chain[-1].children) == 1:
                chain += chain[-1].children.values()
            names = [n.name if n.kind == "function" else f"{n.name} [{n.kind}]" for n in chain]
            names = [names[0], "…", names[-1]] if len(names) > 2 and smallest else names
            yield [f"{child.transitions:,}", indent + " > ".join(names)]
            yield from _graph_rows(chain[-1], smallest, indent + "  ")


def _as_json(analysis: Analysis) -> dict[str, object]:
    least, most = analysis.crossings
    edges: Counter[tuple[str, str, str]] = Counter()
    pending = list(analysis.graph.children.values())
    for node in pending:
        edges.update({(node.name, c.name, c.kind): c.transitions for c in node.children.values()})
        pending += node.children.values()
    return {
        "backend": analysis.trace.backend,
        "command": analysis.trace.command,
        "transitions": analysis.transitions,
        "crossings": most if least == most else [least, most],
        "lost": analysis.trace.lost,
        "calls": [asdict(row) for row in analysis.calls],
        "patterns": [
            {
                "kind": pattern.kind,
                "calls": pattern.calls,
                **_formula_json(pattern.place, pattern.formula, len(pattern.shape.passes)),
                "transitions": pattern.transitions,
                "gap_ns": pattern.gap_ns,
            }
            for pattern in analysis.patterns
        ],
        "functions": [
            _formula_json(shape.frame, infer_formula(shape), len(shape.passes))
            for shape in analysis.functions
        ],
        "call_graph": [
            {"caller": caller, "callee": callee, "kind": kind, "transitions": count}
            for (caller, callee, kind), count in edges.most_common()
        ],
    }


def _formula_json(frame: Frame, formula: Formula, instances: int) -> dict[str, object]:
    return {
        **frame._asdict(),
        "expression": formula.expression,
        "formula": str(formula),
        "variables": formula.variables,
        "instances": instances,
    }
