"""What `callfold report` prints."""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from callfold.analyzer import EXAMINED, Analysis
from callfold.analyzer.metrics.callgraph import CallNode
from callfold.analyzer.metrics.statistics import CallStatistics
from callfold.analyzer.metrics.waits import Party
from callfold.analyzer.patterns.interface_hints import InterfaceHints
from callfold.phrases import join_names
from callfold.store import Trace
from callfold.store.trace.calls import is_synchronisation
from callfold.ui.display.output import heading, say, say_hidden, table
from callfold.ui.display.text import counted, duration, percent
from callfold.ui.report.cost_section import show_cost, show_requests
from callfold.ui.report.memory_section import show_memory
from callfold.ui.report.pattern_section import show_interface, show_patterns
from callfold.ui.report.priority_section import Explainer, show_priorities

_REQUESTS_SHOWN, _CALLS_SHOWN, _ENCLAVES_SHOWN = 8, 4, 4


def show_summary(analysis: Analysis, epc_bytes: int, explain: Explainer) -> None:
    """Prints the one screen that `report` shows by default."""
    show_cost(analysis.trace, analysis.totals, analysis.costs)
    show_requests(analysis.requests, analysis.transitions, _REQUESTS_SHOWN)
    if analysis.calls:
        say()
        _show_calls(analysis, _Names(analysis.calls), _CALLS_SHOWN)
    if troubles := list(_troubles(analysis)):
        say(f"Also in this trace: {join_names(troubles)}. See --all.", style="yellow")
    show_memory(analysis.trace, epc_bytes, _ENCLAVES_SHOWN)
    show_priorities(analysis, explain)


def show_everything(
    analysis: Analysis, hints: Sequence[InterfaceHints], epc_bytes: int, explain: Explainer
) -> None:
    names = _Names(analysis.calls)
    show_cost(analysis.trace, analysis.totals, analysis.costs)
    show_requests(analysis.requests, analysis.transitions, None)
    show_priorities(analysis, explain)
    heading("Calls")
    _show_calls(analysis, names, None)
    _show_tracer_cost(analysis.trace)
    _show_failures(analysis, names)
    show_memory(analysis.trace, epc_bytes, None)
    _show_paging(analysis)
    _show_waits(analysis)
    heading("Call graph")
    rows = _graph_rows(analysis.graph, names, analysis.transitions, "")
    table(["share>", "transitions>", "function"], rows)
    show_patterns(analysis)
    show_interface(hints)


def _troubles(analysis: Analysis) -> Iterator[str]:
    """Names what only --all shows, but the user should know of."""
    counts = {
        "failed call": sum(row.failed for row in analysis.calls),
        "unfinished call": sum(row.unfinished for row in analysis.calls),
        "wait": sum(row.count for row in analysis.waits),
        "page move": sum(row.paged_in + row.paged_out for row in analysis.paging),
    }
    return (counted(count, noun) for noun, count in counts.items() if count)


class _Names:
    """Names calls. If several enclaves have a call of one name, it adds the enclave's file."""

    def __init__(self, calls: list[CallStatistics]) -> None:
        self._files: dict[str, set[str]] = {}
        for row in calls:
            self._files.setdefault(row.name, set()).add(row.enclave)

    def of(self, call: CallStatistics | CallNode) -> str:
        files = self._files.get(call.name, ())
        if len(files) < 2:
            return call.name
        unique = len({PurePosixPath(file).name for file in files}) == len(files)
        file = PurePosixPath(call.enclave).name if unique else call.enclave
        return f"{call.name} in {file or 'an unknown enclave'}"


def _show_calls(analysis: Analysis, names: _Names, limit: int | None) -> None:
    trace = analysis.trace
    columns = ["call", "kind", "count>", "failed>", "median>", "p99>", "total>"]
    # Exits that `record --exits` counted have a section of their own. Others get a column here.
    has_aex = bool(trace.exits) and not trace.memory.counts_exits
    if has_aex:
        columns.append("AEX>")
    rows = []
    for row in analysis.calls[:limit]:
        cells = [names.of(row), _kind(row), f"{row.count:,}", f"{row.failed:,}"]
        cells += map(_time, (row.median_ns, row.p99_ns, row.total_ns))
        if has_aex:
            cells.append(f"{row.aex:,}")
        rows.append(cells)
    table(columns, rows)
    say_hidden(len(analysis.calls), limit)


def _show_tracer_cost(trace: Trace) -> None:
    if trace.tracer_inside_ns or trace.tracer_total_ns:
        own, nested = duration(trace.tracer_inside_ns), duration(trace.tracer_total_ns)
        say(f"The tracer's measured cost is subtracted: {own} a call, and {nested} a nested call.")
    else:
        say("Times include the tracer's own cost, which this trace does not give.")


def _kind(row: CallStatistics) -> str:
    if not row.switchless:
        return row.kind
    if row.switchless < row.count:
        return f"{row.kind}, {row.switchless:,} switchless"
    return f"{row.kind}, switchless"


def _time(nanoseconds: int | None) -> str:
    return "-" if nanoseconds is None else duration(nanoseconds)


def _show_failures(analysis: Analysis, names: _Names) -> None:
    rows = [
        [names.of(row), f"{count:,}", outcome]
        for row in analysis.calls
        for outcome, count in [*row.failures.items(), ("unfinished", row.unfinished)]
        if count
    ]
    if rows:
        heading("Failed and unfinished calls")
        table(["call", "count>", "outcome"], rows)


def _show_paging(analysis: Analysis) -> None:
    if analysis.paging:
        heading("Paging")
        table(
            ["enclave", "paged in>", "paged out>", "different pages>"],
            (
                [row.enclave, f"{row.paged_in:,}", f"{row.paged_out:,}", f"{row.pages:,}"]
                for row in analysis.paging
            ),
        )


def _show_waits(analysis: Analysis) -> None:
    if analysis.waits:
        heading("Waits")
        table(
            ["who waits", "woken by", "count>", "median>", "total>"],
            (
                [
                    _party(row.sleeper),
                    _party(row.waker) if row.waker else "not seen",
                    _wait_count(row.count, row.unfinished),
                    _time(row.median_ns),
                    _time(row.total_ns),
                ]
                for row in analysis.waits
            ),
        )
        if (
            analysis.examined
            and sum(row.count for row in analysis.calls if is_synchronisation(row.name)) > EXAMINED
        ):
            say(f"These are among the first {EXAMINED:,} such OCalls: see --exact", style="dim")


def _wait_count(count: int, unfinished: int) -> str:
    return f"{count:,} ({unfinished:,} unfinished)" if unfinished else f"{count:,}"


def _party(party: Party) -> str:
    thread = f"{party.thread.name or 'thread'} {party.thread.tid}"
    return f"{thread} in {party.ecall}" if party.ecall else thread


def _graph_rows(node: CallNode, names: _Names, whole: int, indent: str) -> Iterator[list[str]]:
    """Yields the call graph's rows.

    A chain of functions that each have one callee shares a row, as in "main > serve > get [ecall]".
    """
    children = (child for child in node.children.values() if child.transitions)
    for child in sorted(children, key=lambda child: -child.transitions):
        chain = [child]
        while chain[-1].kind == "function" and len(chain[-1].children) == 1:
            chain += chain[-1].children.values()
        steps = (n.name if n.kind == "function" else f"{names.of(n)} [{n.kind}]" for n in chain)
        count = child.transitions
        yield [percent(count, whole), f"{count:,}", indent + " > ".join(steps)]
        yield from _graph_rows(chain[-1], names, whole, indent + "  ")
