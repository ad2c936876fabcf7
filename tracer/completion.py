"""Adds to a collected trace what the collector does not know: names, symbols and caveats."""

import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.store.trace.writing.trace_writer import TraceWriter, completing
from callfold.tracer.collector.collector import Collector, TracedFunction
from callfold.tracer.elf.binary import Binary
from callfold.tracer.interface.pairing import no_edl_note, why_edl_is_rejected
from callfold.tracer.process.held_files import HeldFiles
from callfold.tracer.record_options import RecordOptions
from callfold.tracer.symbols.return_addresses import add_symbols
from callfold.tracer.working_set.sampler import Sampler

_WORKER = "hotcall_serve_ecalls"  # the function in which the runtime's worker enters the enclave


def complete(
    path: Path,
    collector: Collector,
    options: RecordOptions,
    files: HeldFiles,
    note: Callable[[str], None],
    *,
    attached: bool,
    sampler: Sampler | None = None,
) -> tuple[int, int]:
    """Completes the trace at `path`. Returns how many calls it holds, and how many were lost."""
    try:
        with completing(path) as trace:
            add_names(trace, collector.functions, note)
            _mark_switchless(trace, collector, options)
            trace.set_meta("tracer_inside_ns", collector.summary.inside_ns)
            trace.set_meta("tracer_total_ns", collector.summary.total_ns)
            if sampler:
                sampler.save(trace)
            opened = {n: Binary.open(files.locate(p)) for n, p in trace.modules().items()}
            add_symbols(trace, {n: binary for n, binary in opened.items() if binary}, note)
            caveats = list(_caveats(collector, options, attached))
            if collector.summary.incomplete:
                note(f"{collector.summary.incomplete:,} of the calls lack a buffer or their end")
            if trace.has_ordinary_call_under(_WORKER):
                caveats.append("without the calls that its own HotCall worker made")
                note("the hot calls of the program's own HotCall worker cannot be seen")
            trace.set_meta("partial", json.dumps(caveats))
            counts = trace.counts()
    except CallfoldError:
        # If the collector failed too, the cause (such as a full disk) is reported below.
        if not collector.failure:
            raise
    if collector.failure:
        raise CallfoldError(f"{collector.failure}; {path} holds what was written before that")
    return counts


def add_names(
    trace: TraceWriter, functions: Mapping[int, TracedFunction], note: Callable[[str], None]
) -> None:
    """Names each function and identifies each enclave.

    An EDL that was accepted only by its number of OCalls is checked again here, because another
    enclave may have turned out to fit it better.
    """
    pairings = {id(seen.pairing): seen.pairing for seen in functions.values()}
    reasons = {
        key: why_edl_is_rejected(pairing, pairings.values()) for key, pairing in pairings.items()
    }
    undescribed = {}
    for key, seen in functions.items():
        pairing = seen.pairing
        if pairing.fallback and (why := reasons[id(pairing)]):
            pairing = pairing.fallback
            undescribed[seen.enclave] = no_edl_note(pairing.enclave, why)
        trace.name_function(key, pairing.name(seen.kind, seen.number))
        trace.identify_enclave(seen.enclave, pairing.digest, pairing.runtime_ecall, pairing.enclave)
    trace.forget_interfaces(undescribed)
    for line in dict.fromkeys(undescribed.values()):
        note(line)


def _mark_switchless(trace: TraceWriter, collector: Collector, options: RecordOptions) -> None:
    for key, seen in collector.functions.items():
        # A switchless ECall has an entry point of its own, but only the EDL marks an OCall.
        if seen.kind == "ocall" and seen.pairing.interface:
            declared = options.descriptions[seen.pairing.interface - 1].layout.by_name
            if seen.name in declared and declared[seen.name].switchless:
                trace.mark_switchless(key)


def early_caveats(options: RecordOptions, attached: bool) -> list[str]:
    """Returns the caveats known at the start, for a trace that is growing or is never completed."""
    expiring = [f"only the last {options.last:g} s are kept"] if options.last else []
    return [*_caveats_from_options(options, attached), *expiring]


def _caveats_from_options(options: RecordOptions, attached: bool) -> Iterator[str]:
    if attached:
        yield "attached to a running process"
    if options.only or options.exclude:
        yield "filtered by name"


def _caveats(collector: Collector, options: RecordOptions, attached: bool) -> Iterator[str]:
    """Yields each reason why the trace does not hold every call. Replay refuses such a trace."""
    yield from _caveats_from_options(options, attached)
    if dropped := collector.summary.expired:
        yield f"only the last {options.last:g} s were kept, without {dropped:,} earlier calls"
    if collector.full:
        yield "it reached its size limit"
    if incomplete := collector.summary.incomplete:
        yield f"without a buffer or the end of {incomplete:,} of its calls"
    if collector.summary.ocalls_unseen:
        yield "some OCall tables could not be watched"
    if collector.failure:
        yield "its collector failed"
