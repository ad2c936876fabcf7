"""What the fold engine counted for each suggestion (fold/plan.h), and what went wrong."""

import struct
from dataclasses import dataclass

from callfold.store import Plan, Rewrite, Switchless

TALLY = struct.Struct("<4Qq")

_FAILURES = (
    "",
    "{call} was deferred, and then returned {detail}, which is not what the program was told",
    "{call} was deferred, and then failed with SGX error {detail:#x}",
    "{call} gave another answer than the one in its cache",
    "{call} made an OCall that its cache would have left out",
    "a getter after {call} failed with SGX error {detail:#x}",
    "the enclave's runtime refused the graph for {call}: a call is excluded, or it is too large",
    "{call} was deferred, and could not run before an ECall that came from inside an OCall",
    "{call} was deferred, and never ran: the enclave had no free TCS",
)


@dataclass(frozen=True)
class Tally:
    suggestion: Rewrite
    applied: int  # calls that it answered, queued or offered to the worker
    flushes: int  # transitions that only its queue needed
    checked: int  # real answers that were compared with what it assumed
    failure: str

    @property
    def saved(self) -> int:
        return 0 if isinstance(self.suggestion, Switchless) else self.applied - self.flushes


def read_tallies(plan: Plan, data: bytes) -> list[Tally]:
    assert plan.layout
    tallies = []
    for suggestion, counts in zip(plan.suggestions, TALLY.iter_unpack(data), strict=True):
        applied, flushes, checked, failure, detail = counts
        call = plan.layout.ecalls[failure >> 8].name
        text = _FAILURES[failure & 0xFF].format(call=call, detail=detail)
        tallies.append(Tally(suggestion, applied, flushes, checked, text))
    return tallies
