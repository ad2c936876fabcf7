"""Runs `top`'s recorder in a process of its own.

A recorder handles its process's signals and waits for its children, so it cannot share a process
with the app.
"""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path

from callfold import tracer
from callfold.errors import CallfoldError
from callfold.tracer.collector.collector import TracedFunction
from callfold.tracer.recording import Recording


@dataclass(frozen=True)
class RecorderState:
    """What the recorder knows and the growing trace does not hold yet."""

    since_ns: int  # when the recorder first reported, by the monotonic clock
    functions: Mapping[int, TracedFunction] = field(default_factory=dict)


class Recorder:
    def __init__(
        self,
        target: Sequence[str] | int,
        trace: Path,
        options: tracer.RecordOptions,
        log: Path | None,
    ) -> None:
        """Forks the recorder, so the caller must not have started any thread yet.

        With `log`, the program's output goes to that file, and its input is /dev/null.
        """
        self.state: RecorderState | None = None
        self.outcome: Recording | CallfoldError | None = None
        context = multiprocessing.get_context("fork")
        self._messages, sender = context.Pipe(duplex=False)
        arguments = (target, trace, options, log, sender, os.getpid())
        self._process = context.Process(target=_record, args=arguments)
        self._process.start()
        sender.close()

    def listen(self, seconds: float = 0) -> list[str]:
        """Reads the recorder's messages, updates `state` and `outcome`, and returns its notes."""
        notes: list[str] = []
        while not self.outcome and self._messages.poll(0 if notes else seconds):
            try:
                message = self._messages.recv()
            except EOFError:
                message = CallfoldError("the recorder was killed")
            if isinstance(message, str):
                notes.append(message)
            elif isinstance(message, RecorderState):
                self.state, seconds = message, 0
            else:
                self.outcome = message
        return notes

    def send_signal(self, number: int) -> None:
        if self._process.pid and self._process.is_alive():
            os.kill(self._process.pid, number)

    def stop(self) -> list[str]:
        """Ends the recording, waits for the recorder, and returns its last notes.

        On SIGTERM, the recorder detaches from a process, or passes the signal on to a command that
        it started.
        """
        notes = self.listen()
        if not self.outcome:
            self.send_signal(signal.SIGTERM)
        while not self.outcome:
            notes += self.listen(1)
        self._process.join()
        return notes


def _record(
    target: Sequence[str] | int,
    trace: Path,
    options: tracer.RecordOptions,
    log: Path | None,
    sender: Connection,
    parent: int,
) -> None:
    """The main function of the recorder's process. If `parent` dies, it sends itself SIGHUP."""
    lock, state, is_orphan = threading.Lock(), None, False

    def tell(message: object) -> None:
        with lock, suppress(BrokenPipeError):
            sender.send(message)

    def watch(functions: Mapping[int, TracedFunction]) -> None:
        nonlocal state, is_orphan
        if not state or len(functions) != len(state.functions):
            since_ns = state.since_ns if state else time.monotonic_ns()
            state = RecorderState(since_ns, dict(functions))
            tell(state)
        if os.getppid() != parent and not is_orphan:
            is_orphan = True
            signal.raise_signal(signal.SIGHUP)

    if log:
        with open(os.devnull) as nothing, log.open("a") as output:
            for file, descriptor in ((nothing, 0), (output, 1), (output, 2)):
                os.dup2(file.fileno(), descriptor)
    try:
        tell(tracer.record(target, trace, options, tell, watch))
    except (CallfoldError, OSError) as error:
        tell(CallfoldError(str(error)))
    except KeyboardInterrupt:
        tell(CallfoldError("interrupted"))
