"""Checks a trace's transitions against the budgets that `report --fail-over` sets."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from callfold.analyzer.analysis import Analysis
from callfold.analyzer.metrics.callgraph import call_graph, transitions_by_name
from callfold.errors import CallfoldError
from callfold.tables import did_you_mean


class Budget(NamedTuple):
    name: str  # the name of a call or of a source function; empty for the whole trace
    most: int


def overruns(analysis: Analysis, budgets: Sequence[Budget]) -> Iterator[str]:
    """Yields a message for each budget that is exceeded.

    A call that the tracer lost could have been any call, so it counts against every budget.
    """
    trace = analysis.trace
    counts: Counter[str] = Counter({"": analysis.transitions})
    counts.update({name: 0 for e in trace.enclaves if e.layout for name in e.layout.by_name})
    counts.update({frame.function: 0 for stack in trace.table.stacks for frame in stack.frames})
    counts.update({function.name: 0 for function in trace.functions})
    counts.update(transitions_by_name(analysis.graph))
    if any(not counts[name] for name, _ in budgets):
        # The budget may name a library's function, which the usual call graph leaves out.
        whole = transitions_by_name(call_graph(trace.table, with_libraries=True))
        counts.update({name: count for name, count in whole.items() if not counts[name]})
    for name, most in budgets:
        if name not in counts:
            raise CallfoldError(
                f"the trace knows no call or function '{name}'{did_you_mean(name, counts)}"
            )
        if counts[name] + trace.lost > most:
            lost = f" and {trace.lost:,} lost" if trace.lost else ""
            whose = f" for {name}" if name else ""
            yield f"{counts[name]:,} transitions{lost}{whose}, where {most:,} are allowed"
