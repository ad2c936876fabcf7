"""Adds to a collected trace what the collector does not know: names, symbols and caveats."""

import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.store.trace_writer import TraceWriter, completing
from callfold.tracer.binary import Binary
from callfold.tracer.collector import Collector
from callfold.tracer.files import Files
from callfold.tracer.options import Options
from callfold.tracer.symbols import add_symbols

_WORKER = "hotcall_serve_ecalls"  # from which the runtime's worker enters the enclave to poll


def complete(
    path: Path,
    collector: Collector,
    options: Options,
    files: Files,
    note: Callable[[str], None],
    *,
    attached: bool,
) -> tuple[int, int]:
    """Returns how many calls the trace holds, and how many it lost."""
    try:
        with completing(path) as trace:
            _add_names(trace, collector, options)
            trace.set_meta("tracer_inside_ns", collector.outcome.inside_ns)
            trace.set_meta("tracer_total_ns", collector.outcome.total_ns)
            if shutil.which("addr2line"):
                opened = {n: Binary.open(files.locate(p)) for n, p in trace.modules().items()}
                add_symbols(trace, {number: binary for number, binary in opened.items() if binary})
            else:
                note("the stacks have no source lines: install binutils, for addr2line")
            caveats = list(_caveats(collector, options, attached))
            if trace.has_ordinary_call_under(_WORKER):
                caveats.append("without the calls that its own HotCall worker made")
                note(
                    "the program's hot calls cannot be seen: "
                    "record a patched one with HOTCALL_ROUTE=ordinary"
                )
            trace.set_meta("partial", json.dumps(caveats))
            counts = trace.counts()
    except CallfoldError:
        if not collector.failure:  # otherwise the same cause, such as a full disk, has struck twice
            raise
    if collector.failure:
        raise CallfoldError(f"{collector.failure}; {path} holds what was written before that")
    if collector.outcome.no_unwinder:
        note("there are no stacks: install libunwind8")
    return counts


def _add_names(trace: TraceWriter, collector: Collector, options: Options) -> None:
    for key, seen in collector.functions.items():
        trace.name_function(key, seen.name)
        trace.identify_enclave(seen.enclave, seen.verdict.digest, seen.verdict.runtime_ecall)
        # An ECall says so by its entry point. For an OCall only the EDL can.
        if seen.kind == "ocall" and seen.verdict.interface:
            declared = options.descriptions[seen.verdict.interface - 1].layout.by_name
            if seen.name in declared and declared[seen.name].switchless:
                trace.mark_switchless(key)


def early_caveats(options: Options, attached: bool) -> list[str]:
    """What is known from the start, for a trace that is still growing or is never completed."""
    expiring = [f"only the last {options.last:g} s are kept"] if options.last else []
    return [*_chosen_caveats(options, attached), *expiring]


def _chosen_caveats(options: Options, attached: bool) -> Iterator[str]:
    if attached:
        yield "attached to a running process"
    if options.only or options.exclude:
        yield "filtered by name"


def _caveats(collector: Collector, options: Options, attached: bool) -> Iterator[str]:
    yield from _chosen_caveats(options, attached)
    if dropped := collector.outcome.expired:
        yield f"only the last {options.last:g} s were kept, without {dropped:,} earlier calls"
    if collector.full:
        yield "it reached its size limit"
    if collector.outcome.ocalls_unseen:
        yield "some OCall tables could not be watched"
    if collector.failure:
        yield "its collector failed"
