"""Records for `top` in a process of its own: a recorder needs the signals and the children."""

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
from callfold.tracer.collector import Seen
from callfold.tracer.record import Recording


@dataclass(frozen=True)
class Known:
    """What the growing trace does not say yet."""

    since_ns: int
    functions: Mapping[int, Seen] = field(default_factory=dict)


class Recorder:
    def __init__(
        self, target: Sequence[str] | int, trace: Path, options: tracer.Options, log: Path | None
    ) -> None:
        """With `log`, the program writes there, and reads nothing. Start no thread before this."""
        self.known: Known | None = None
        self.outcome: Recording | CallfoldError | None = None
        context = multiprocessing.get_context("fork")
        self._news, sender = context.Pipe(duplex=False)
        arguments = (target, trace, options, log, sender, os.getpid())
        self._process = context.Process(target=_record, args=arguments)
        self._process.start()
        sender.close()

    def listen(self, seconds: float = 0) -> list[str]:
        """Take in what it has to say, and return its notes."""
        notes: list[str] = []
        while not self.outcome and self._news.poll(0 if notes else seconds):
            try:
                news = self._news.recv()
            except EOFError:
                news = CallfoldError("the recorder was killed")
            if isinstance(news, str):
                notes.append(news)
            elif isinstance(news, Known):
                self.known, seconds = news, 0
            else:
                self.outcome = news
        return notes

    def send_signal(self, number: int) -> None:
        if self._process.pid and self._process.is_alive():
            os.kill(self._process.pid, number)

    def stop(self) -> list[str]:
        """It detaches, or passes the signal on to a program that it started."""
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
    options: tracer.Options,
    log: Path | None,
    sender: Connection,
    parent: int,
) -> None:
    lock, known, is_orphan = threading.Lock(), None, False

    def tell(news: object) -> None:
        with lock, suppress(BrokenPipeError):
            sender.send(news)

    def watch(functions: Mapping[int, Seen]) -> None:
        nonlocal known, is_orphan
        if not known or len(functions) != len(known.functions):
            tell(known := Known(known.since_ns if known else time.monotonic_ns(), dict(functions)))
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
