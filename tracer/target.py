"""What is recorded: a program that we start, or one that is already running."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from callfold import processes
from callfold.paths import native_file


def tracer_library() -> Path:
    return native_file(__file__, "libcallfold_trace.so")


def preloading() -> dict[str, str]:
    """The environment variables that load the tracer. Alone, they leave it dormant."""
    return processes.preloading(tracer_library())


class Target(ABC):
    name: str  # for messages
    command: Sequence[str]
    status: int | None = None  # as a shell gives it, once a program that we started has ended
    # OCall tables to watch from the start, as (file, address in it, address in the process).
    tables: Sequence[tuple[str, int, int]] = ()

    @abstractmethod
    def start(self, token: str, segment: str) -> None:
        """Have it join the session whose shared memory is the file `segment`."""

    @abstractmethod
    def poll(self, signals: Sequence[int]) -> bool:
        """Whether to go on recording, given the signals that we have got since the last poll."""

    @abstractmethod
    def stop(self) -> None:
        """Let go of it, and leave it running if it still is."""

    @abstractmethod
    def why_no_calls(self, *, joined: bool) -> str: ...
