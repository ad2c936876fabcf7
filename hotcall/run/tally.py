"""Reads what the engine counted for each suggestion, and what went wrong (see engine/audit.h)."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass

from callfold.edl.marshalling.layout import WORD_MASK
from callfold.store import Plan, Rewrite, Switchless

TALLY = struct.Struct("<5Qq")

# The message for each value of the engine's `enum failure`, in the same order.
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
    "{call} gave another answer than the one that it had given ahead",
    "{call} was chained, and then returned {detail}, so a later OCall failed in its place",
    "{call} was chained, and failed with errno {detail}; no OCall followed, so its ECall failed",
)


@dataclass(frozen=True)
class Tally:
    suggestion: Rewrite
    applied: int  # calls that the suggestion answered, queued or offered to the worker
    transitions: int  # transitions that it added: flushes of its queue, or runs of its graph
    checked: int  # real answers that were compared with those that the suggestion assumed
    failure: str  # empty if nothing went wrong

    @property
    def was_used(self) -> bool:
        return bool(self.applied or self.transitions or self.checked or self.failure)

    @property
    def saved(self) -> int:
        return 0 if isinstance(self.suggestion, Switchless) else self.applied - self.transitions


def blank_tallies(suggestions: Sequence[Rewrite]) -> bytes:
    """Returns a zeroed tally for each suggestion, and one more at the end.

    The engine uses the last one for any suggestion of a patch that is not among `suggestions`.
    """
    ids = [*(suggestion.id for suggestion in suggestions), 0]
    return b"".join(TALLY.pack(number & WORD_MASK, 0, 0, 0, 0, 0) for number in ids)


def read_tallies(plan: Plan, suggestions: Sequence[Rewrite], data: bytes) -> list[Tally]:
    assert plan.layout
    names = dict(enumerate(call.name for call in plan.layout.ecalls + plan.layout.ocalls))
    tallies = []
    for suggestion, counts in zip(suggestions, TALLY.iter_unpack(data), strict=False):
        _, applied, transitions, checked, failure, detail = counts
        call = names.get(failure >> 8, "an ECall")
        text = _FAILURES[failure & 0xFF].format(call=call, detail=detail)
        tallies.append(Tally(suggestion, applied, transitions, checked, text))
    return tallies
