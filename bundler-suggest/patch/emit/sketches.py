"""Writes out a graph that the patch lacks, for the user to put into the source by hand.

A sketch comes only from a graph that the analysis has proven. The trace alone shows neither the
program's conditions nor its arguments, so a bundle that the analysis declines gets none.
"""

from collections.abc import Iterator

from callfold.edl import Interface
from callfold.phrases import join_names
from callfold.store.plan.assumptions import not_vouched_for
from callfold.store.plan.plan import MAKING
from callfold.suggest.patch.analyze.bundler import PatchGraph
from callfold.suggest.patch.emit.gathering import Gathering
from callfold.suggest.patch.emit.insertions import graph_function, round_struct, run_line
from callfold.suggest.patch.emit.rules_header import gate_include
from callfold.suggest.patch.parse.syntax_tree import DeclinedError
from callfold.suggest.patch.style import Line, Style


def sketch(graph: PatchGraph, name: str, interface: Interface, gate: str, condition: str) -> str:
    """Returns all the code that a graph needs, with comments that say where each part goes.

    The result is "" if the graph also needs rules or accessors, which only a patch can keep right,
    or if it fits only some builds, as a `condition` says."""
    try:
        gathering = Gathering(graph, name)
    except DeclinedError:
        return ""
    if graph.form != MAKING or gathering.accessors.found or condition:
        return ""
    what = "loop" if graph.loop else "sequence"
    lines = [
        *_preparation(graph, interface, gate),
        (0, f"// Put this above {graph.site.function.name}(), outside of any class."),
        *round_struct(graph, name),
        *graph_function(graph, name, is_shared=False),
        (
            0,
            f"// Put this just before the {what} at {graph.site.location}, and braces around both."
            if graph.loop
            else f"// Put this just before the {what} at {graph.site.location}.",
        ),
        *gathering.lines,
        (0, run_line(graph, name, gate, gathering.eid)),
    ]
    return Style().lines(lines)


def _preparation(graph: PatchGraph, interface: Interface, gate: str) -> Iterator[Line]:
    if needs := [need.name for need in not_vouched_for(graph.needs, ())]:
        yield 0, f"// This is right only if these assumptions hold: {join_names(needs)}."
    about = (
        "// If callfold has patched the tree, include its rules. If not, import hotcall_gate.edl "
        f"last in {interface.path.name}, and put this after the file's includes."
    )
    yield 0, about
    yield from gate_include(interface, gate)
    yield from [(0, f"HOTCALL_RULES({interface.stem}, {len(interface.ecalls)}) {{}}"), (0, "")]
