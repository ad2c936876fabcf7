"""What is recorded: a program that we start, or one that is already running."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from callfold import processes
from callfold.paths import native_file
from callfold.tracer.collector.collector import CollectorSummary


def tracer_library() -> Path:
    return native_file("callfold.tracer", "libcallfold_trace.so")


def preloading() -> dict[str, str]:
    """Returns the environment variables that load the tracer. Alone, they leave it dormant."""
    return processes.preloading(tracer_library())


class OCallTable(NamedTuple):
    file: str
    link_time_address: int
    run_time_address: int


class RecordingTarget(ABC):
    name: str  # for messages
    command: Sequence[str]
    program = ""  # the name of its file, if that is known
    status: int | None = None  # the exit status, as a shell gives it, of a program that we started
    tables: Sequence[OCallTable] = ()  # tables to watch from the start

    @abstractmethod
    def start(self, token: str, segment: str) -> None:
        """Makes the target join the session whose shared memory is the file `segment`."""

    @abstractmethod
    def poll(self, signals: Sequence[int]) -> bool:
        """Returns whether to go on recording, given the signals received since the last poll."""

    @abstractmethod
    def stop(self) -> None:
        """Stops recording the target, and leaves it running if it still runs."""

    @abstractmethod
    def locate(self, pid: int) -> int:
        """Translates the id that a traced process reported into our own PID namespace."""

    @abstractmethod
    def why_no_calls(self, summary: CollectorSummary) -> str: ...
