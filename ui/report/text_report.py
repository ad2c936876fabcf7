"""What `callfold report` prints."""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from callfold.analyzer import EXAMINED, Analysis
from callfold.analyzer.metrics.callgraph import CallNode
from callfold.analyzer.metrics.statistics import CallStatistics
from callfold.analyzer.metrics.waits import Party
from callfold.analyzer.patterns.interface_hints import InterfaceHints
from callfold.store.trace.calls import is_synchronisation
from callfold.ui.display.output import heading, say, say_hidden, table
from callfold.ui.display.text import counted, duration
from callfold.ui.report.memory_section import show_memory
from callfold.ui.report.pattern_section import show_interface, show_patterns

_SHOWN = 15
_SMALLEST_SHARE = 0.02


def show_report(
    analysis: Analysis, hints: Sequence[InterfaceHints], epc_bytes: int, *, everything: bool
) -> None:
    limit = None if everything else _SHOWN
    names = _Names(analysis.calls)
    _show_summary(analysis)
    _show_calls(analysis, names, limit)
    _show_failures(analysis, names)
    show_memory(analysis.trace, epc_bytes, limit)
    _show_paging(analysis)
    _show_waits(analysis, limit)

    heading("Call graph")
    smallest = 0 if everything else _SMALLEST_SHARE * analysis.graph.transitions
    table(["transitions>", "function"], _graph_rows(analysis.graph, names, smallest, ""))
    show_patterns(analysis, limit)
    show_interface(hints, limit)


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


def _show_summary(analysis: Analysis) -> None:
    trace, totals = analysis.trace, analysis.totals
    least, most = totals.crossings
    threads = counted(totals.threads, "thread")
    lost = "" if trace.imported_from else f", {trace.lost:,} lost"
    say(f"{counted(analysis.transitions, 'transition')} on {threads}{lost}", style="bold")
    if least != most:
        say(f"Crossings: {least:,} to {most:,}, as a switchless call may fall back unseen")
    say(f"Backend: {trace.backend}")
    if trace.partial:
        say(f"Partial: {'; '.join(trace.partial)}")
    if str(trace.selection):
        say(f"Selected: the calls {trace.selection}")
    copies = f" and {duration(totals.copies_ns)} in copies" if totals.copies_ns > 0 else ""
    cost = f"{duration(totals.transitions_ns)} in transitions{copies}"
    say(f"Predicted: {cost}, from {analysis.costs.source}")


def _show_calls(analysis: Analysis, names: _Names, limit: int | None) -> None:
    trace = analysis.trace
    heading("Calls")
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


def _show_waits(analysis: Analysis, limit: int | None) -> None:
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
                for row in analysis.waits[:limit]
            ),
        )
        say_hidden(len(analysis.waits), limit)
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


def _graph_rows(node: CallNode, names: _Names, smallest: float, indent: str) -> Iterator[list[str]]:
    """Yields the call graph's rows, without branches of fewer than `smallest` transitions.

    A chain of functions that each have one callee shares a row, as in "main > serve > get [ecall]".
    """
    for child in sorted(node.children.values(), key=lambda child: -child.transitions):
        if child.transitions >= smallest:
            chain = [child]
            while chain[-1].kind == "function" and len(chain[-1].children) == 1:
                chain += chain[-1].children.values()
            steps = [n.name if n.kind == "function" else f"{names.of(n)} [{n.kind}]" for n in chain]
            steps = [steps[0], "…", steps[-1]] if len(steps) > 2 and smallest else steps
            yield [f"{child.transitions:,}", indent + " > ".join(steps)]
            yield from _graph_rows(chain[-1], names, smallest, indent + "  ")
