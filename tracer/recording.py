"""Runs one recording, from an empty file to a complete trace."""

import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from callfold.paths import move_database, remove_database
from callfold.store.trace.writing.trace_writer import check_new_trace, create_trace
from callfold.tracer.collector.collector import Collector, PairingQuery, TracedFunction
from callfold.tracer.completion import complete, early_caveats
from callfold.tracer.interface.pairing import Pairer, Pairing
from callfold.tracer.process.enclave_files import only_enclave_file
from callfold.tracer.process.held_files import HeldFiles
from callfold.tracer.record_options import RecordOptions
from callfold.tracer.targets.attach import Attach
from callfold.tracer.targets.launch import Launch
from callfold.tracer.targets.target import RecordingTarget
from callfold.tracer.working_set.sampler import Sampler

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_POLL_SECONDS = 0.01

# A watcher is called at every poll and at the end, with the trace's functions so far.
Watcher = Callable[[Mapping[int, TracedFunction]], None]


@dataclass(frozen=True)
class Recording:
    """The result of `record`."""

    status: int | None  # the program's exit status; None if we attached to it or left it running
    calls: int
    lost: int
    ended_ns: int  # on CLOCK_MONOTONIC
    why_empty: str = ""  # why there were no calls; if this is set, no trace was kept


def record(
    what: Sequence[str] | int,
    output: Path,
    options: RecordOptions,
    note: Callable[[str], None] = lambda _: None,
    watcher: Watcher = lambda _: None,
) -> Recording:
    """Records a command, or the process with this id. Warnings and progress go to `note`."""
    check_new_trace(output, overwrite=options.overwrite)
    output = Path(os.path.realpath(output)) if output.is_symlink() else output
    # The old trace stays until there is a new one.
    path = output.with_name(f"{output.name}.{os.getpid()}.new") if output.exists() else output
    target = Attach(what, options, note) if isinstance(what, int) else Launch(what, note)

    with ExitStack() as stack:
        # An ignored signal stays ignored, since a program that we start inherits that.
        signals: list[int] = []
        not_ignored = [
            number for number in _STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN
        ]
        stack.enter_context(_catching(not_ignored, signals))
        copies_folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="callfold-"))
        files = stack.enter_context(closing(HeldFiles(Path(copies_folder))))
        pair = _query_handler(target, options, files, note)
        origin = time.monotonic_ns()
        attached = isinstance(target, Attach)
        if options.lossless is None and attached:
            options = replace(options, lossless=False)
        caveats = early_caveats(options, attached)
        create_trace(
            path, target.command, origin, options.descriptions, caveats, program=target.program
        )
        tables = [table.run_time_address for table in target.tables]
        collector = sampler = None
        try:
            collector = Collector(path, origin, options, tables, pair)
            if options.window:
                sampler = Sampler(target, collector, origin, options, note)
            target.start(collector.token, collector.segment)
        except BaseException:
            _stop(target, collector, sampler)
            remove_database(path)
            raise
        # A script's background jobs ignore SIGINT, and yet `kill -INT` is how scripts stop us.
        stack.enter_context(_catching([signal.SIGINT], signals))
        try:
            if attached:
                note(f"recording {target.name}; Ctrl-C stops")
            _wait(target, collector, options, signals, watcher)
        finally:
            _stop(target, collector, sampler)
        watcher(collector.functions)  # a short program may have made all its calls since a poll
        ended = time.monotonic_ns()
        calls, lost = complete(
            path, collector, options, files, note, attached=attached, sampler=sampler
        )

    if calls or lost:
        if path != output:
            move_database(path, output)
        return Recording(target.status, calls, lost, ended)
    remove_database(path)
    cause = target.why_no_calls(collector.summary)
    why = f"{target.name} made no enclave calls, so there is no trace: {cause}"
    if options.only or options.exclude:
        why = "no call passed the filters, so there is no trace"
    return Recording(target.status, 0, 0, ended, why)


def _query_handler(
    target: RecordingTarget, options: RecordOptions, files: HeldFiles, note: Callable[[str], None]
) -> Callable[[PairingQuery], Pairing]:
    """Returns the function that answers the collector's pairing queries."""
    pairer = Pairer(options, files, note)

    def answer(query: PairingQuery) -> Pairing:
        try:
            pid = target.locate(query.pid)
            files.hold(pid)
            enclave = query.enclave
            if not enclave and isinstance(target, Attach):
                enclave = only_enclave_file(pid)
            return pairer.pair(query.program, query.table, query.n_ocalls, enclave)
        # The program is waiting, so it must get an answer whatever a strange binary causes.
        except Exception as error:
            note(f"cannot read the symbols of {query.program}: {error}")
            return Pairing()

    # These queries fill the caches, so that a running process need not wait for its symbols.
    if isinstance(target, Attach):
        for program, table, _ in target.tables:
            answer(PairingQuery(target.pid, program, table, None, ""))
    return answer


def _wait(
    target: RecordingTarget,
    collector: Collector,
    options: RecordOptions,
    signals: list[int],
    watcher: Watcher,
) -> None:
    deadline = time.monotonic() + (options.duration or float("inf"))
    while time.monotonic() < deadline:
        received = [signals.pop() for _ in signals[:]]
        # If the collector is full or gone, we detach. But a program that we started is waited for,
        # since its exit status is wanted.
        should_detach = isinstance(target, Attach) and (collector.full or not collector.running)
        if not target.poll(received) or should_detach:
            return
        watcher(collector.functions)
        time.sleep(_POLL_SECONDS)


def _stop(target: RecordingTarget, collector: Collector | None, sampler: Sampler | None) -> None:
    """Stops the target before the collector, so that calls in flight can still finish."""
    try:
        if sampler:
            sampler.stop()
        target.stop()
    finally:
        if collector:
            collector.stop()


@contextmanager
def _catching(numbers: Sequence[int], received: list[int]) -> Iterator[None]:
    """Appends each of these signals to `received` when it arrives, instead of acting on it."""
    before = {n: signal.signal(n, lambda number, _: received.append(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
