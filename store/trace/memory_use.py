"""What a trace holds of the working sets, and of the causes of asynchronous exits."""

from dataclasses import dataclass, field
from typing import NamedTuple

from callfold.store.trace.calls import Enclave


class PageSample(NamedTuple):
    """How much of one enclave one process touched in one window of time."""

    enclave: Enclave
    pid: int
    start: int
    duration: int
    touched_bytes: int
    huge_bytes: int  # how much of the enclave lay in huge pages, each of which counts whole

    @property
    def end(self) -> int:
        return self.start + self.duration


class ExitCauses(NamedTuple):
    """The causes of the asynchronous exits in one ECall, not counting calls nested in it."""

    page_faults: int = 0
    preemptions: int = 0


@dataclass(frozen=True)
class MemoryUse:
    window_ns: int | None = None  # the sampling window; None unless working sets were asked for
    samples: list[PageSample] = field(default_factory=list)  # in order of time
    unmeasured: list[str] = field(default_factory=list)  # the reasons why samples are missing
    counts_exits: bool = False
    exit_causes: dict[int, ExitCauses] = field(default_factory=dict)  # by the call's id
