"""What to record."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from callfold.store.trace_writer import Description


@dataclass(frozen=True, kw_only=True)
class Options:
    descriptions: Sequence[Description] = ()  # each enclave gets the first that fits it
    payloads: bool = False
    lossless: bool = False
    duration: float | None = None  # seconds
    last: float | None = None  # keep only this many seconds
    max_bytes: int | None = None
    only: Sequence[str] = ()  # patterns for call names
    exclude: Sequence[str] = ()
    attach_timeout: float = 10
    overwrite: bool = False

    def wants(self, name: str) -> bool:
        chosen = not self.only or any(fnmatchcase(name, pattern) for pattern in self.only)
        return chosen and not any(fnmatchcase(name, pattern) for pattern in self.exclude)
