"""What to record."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from callfold.store.trace.writing.trace_writer import Description


@dataclass(frozen=True, kw_only=True)
class RecordOptions:
    descriptions: Sequence[Description] = ()  # each enclave gets the first EDL that fits it
    payloads: bool = False
    # Whether a thread whose ring is full waits (True) or drops calls (False). With None it waits,
    # unless the collector has stalled or callfold attached to a running process.
    lossless: bool | None = None
    duration: float | None = None  # seconds
    last: float | None = None  # keep only this many seconds
    max_bytes: int | None = None
    only: Sequence[str] = ()  # patterns for call names
    exclude: Sequence[str] = ()
    window: float | None = None  # the length of a working-set sample in seconds; None takes none
    exits: bool = False  # count the page faults and preemptions of each ECall
    attach_timeout: float = 10
    trust_seccomp: bool = False  # attach without checking the process's filters
    overwrite: bool = False

    def wants(self, name: str) -> bool:
        chosen = not self.only or any(fnmatchcase(name, pattern) for pattern in self.only)
        return chosen and not any(fnmatchcase(name, pattern) for pattern in self.exclude)
