"""One recording, from an empty file to a complete trace."""

import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from callfold.paths import move_database, remove_database
from callfold.store.trace_writer import check_new_trace, create_trace
from callfold.tracer.attach import Attach
from callfold.tracer.collector import Collector, Question, Seen
from callfold.tracer.completion import complete, early_caveats
from callfold.tracer.files import Files
from callfold.tracer.launch import Launch
from callfold.tracer.options import Options
from callfold.tracer.pairing import Judge, Verdict
from callfold.tracer.target import Target

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_POLL_SECONDS = 0.01

# Called again and again while recording, with the trace's functions so far.
Watcher = Callable[[Mapping[int, Seen]], None]


@dataclass(frozen=True)
class Recording:
    status: int | None  # the program's; None if we did not start it, or left it running
    calls: int
    lost: int
    ended_ns: int  # on CLOCK_MONOTONIC
    why_empty: str = ""  # if there were no calls, in which case no trace was kept


def record(
    what: Sequence[str] | int,
    output: Path,
    options: Options,
    note: Callable[[str], None] = lambda _: None,
    watcher: Watcher = lambda _: None,
) -> Recording:
    """Record a command, or the process with this id. Warnings and progress go to `note`."""
    check_new_trace(output, overwrite=options.overwrite)
    output = Path(os.path.realpath(output)) if output.is_symlink() else output
    # The old trace stays until there is a new one.
    path = output.with_name(f"{output.name}.{os.getpid()}.new") if output.exists() else output
    target = (
        Attach(what, options.attach_timeout, note) if isinstance(what, int) else Launch(what, note)
    )

    with ExitStack() as stack:
        # An ignored signal stays ignored, since a program that we start inherits that.
        signals: list[int] = []
        heeded = [number for number in _STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
        stack.enter_context(_catching(heeded, signals))
        spare = stack.enter_context(tempfile.TemporaryDirectory(prefix="callfold-"))
        files = stack.enter_context(closing(Files(Path(spare))))
        judge = _judge(target, options, files, note)
        origin = time.monotonic_ns()
        attached = isinstance(target, Attach)
        caveats = early_caveats(options, attached)
        create_trace(path, target.command, origin, options.descriptions, caveats)
        collector = None
        try:
            collector = Collector(path, origin, options, [t[2] for t in target.tables], judge)
            target.start(collector.token, collector.segment)
        except BaseException:
            _stop(target, collector)
            remove_database(path)
            raise
        # A script's background jobs ignore SIGINT, and yet `kill -INT` is how scripts stop us.
        stack.enter_context(_catching([signal.SIGINT], signals))
        try:
            if attached:
                note(f"recording {target.name}; Ctrl-C stops")
            _wait(target, collector, options, signals, watcher)
        finally:
            _stop(target, collector)
        ended = time.monotonic_ns()
        calls, lost = complete(path, collector, options, files, note, attached=attached)

    if calls or lost:
        if path != output:
            move_database(path, output)
        return Recording(target.status, calls, lost, ended)
    remove_database(path)
    cause = target.why_no_calls(joined=collector.outcome.processes > 0)
    why = f"{target.name} made no enclave calls, so there is no trace: {cause}"
    if options.only or options.exclude:
        why = "no call passed the filters, so there is no trace"
    return Recording(target.status, 0, 0, ended, why)


def _judge(
    target: Target, options: Options, files: Files, note: Callable[[str], None]
) -> Callable[[Question], Verdict]:
    judge = Judge(options, files, note)

    def answer(question: Question) -> Verdict:
        try:
            files.hold(question.pid)
            return judge.verdict(*question[1:])
        except Exception as error:  # whatever a strange binary does to us, the program is waiting
            note(f"cannot read the symbols of {question.program}: {error}")
            return Verdict()

    # A running process should not have to wait while its symbols are read.
    if isinstance(target, Attach):
        for program, table, _ in target.tables:
            answer(Question(target.pid, program, table, None, ""))
    return answer


def _wait(
    target: Target, collector: Collector, options: Options, signals: list[int], watcher: Watcher
) -> None:
    deadline = time.monotonic() + (options.duration or float("inf"))
    while time.monotonic() < deadline:
        received = [signals.pop() for _ in signals[:]]
        # A program that we started is seen to its end, for its exit status.
        useless = isinstance(target, Attach) and (collector.full or not collector.running)
        if not target.poll(received) or useless:
            return
        watcher(collector.functions)
        time.sleep(_POLL_SECONDS)


def _stop(target: Target, collector: Collector | None) -> None:
    """The target first: calls in flight can then still finish."""
    try:
        target.stop()
    finally:
        if collector:
            collector.stop()


@contextmanager
def _catching(numbers: Sequence[int], received: list[int]) -> Iterator[None]:
    before = {n: signal.signal(n, lambda number, _: received.append(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
