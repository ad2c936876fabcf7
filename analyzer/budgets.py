"""Holds a trace's transitions against the most that its owner allows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from callfold.analyzer.analysis import Analysis
from callfold.analyzer.callgraph import transitions_by_name
from callfold.errors import CallfoldError
from callfold.tables import did_you_mean


class Budget(NamedTuple):
    name: str  # of a call or a source function; empty for the whole trace
    most: int


def overruns(analysis: Analysis, budgets: Sequence[Budget]) -> Iterator[str]:
    """A lost call could have been any, so it counts against every budget."""
    trace = analysis.trace
    counts: Counter[str] = Counter({"": analysis.transitions})
    counts.update({name: 0 for e in trace.enclaves if e.layout for name in e.layout.by_name})
    counts.update({frame.function: 0 for stack in trace.table.stacks for frame in stack.frames})
    counts.update({function.name: 0 for function in trace.functions})
    counts.update(transitions_by_name(analysis.graph))
    for name, most in budgets:
        if name not in counts:
            raise CallfoldError(
                f"the trace knows no call or function '{name}'{did_you_mean(name, counts)}"
            )
        if counts[name] + trace.lost > most:
            lost = f" and {trace.lost:,} lost" * bool(trace.lost)
            whose = f" for {name}" * bool(name)
            yield f"{counts[name]:,} transitions{lost}{whose}, where {most:,} are allowed"
