"""Tells whether a plain replay did what the recorded program did, and so is worth measuring.

A replay gives the enclave the recorded inputs. Those are wrong if they answered a random number
that the enclave has now drawn anew, or if they were addresses in the recorded process.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from callfold.hotcall.replay.outcomes import CallOutcome, agrees_with_trace
from callfold.hotcall.replay.replayable import listed, ocalls_of
from callfold.store import Call

# Linux on x86-64 puts heaps, mappings and stacks here, unless the program is linked at a fixed
# address.
_USUAL_ADDRESSES = range(0x5500_0000_0000, 0x8000_0000_0000)
_WORD = 8

RANDOM = (
    "An enclave does that when it draws random numbers, as for TLS, sealing or attestation, or "
    "when it passes out uninitialised bytes or addresses of its own"
)


@dataclass(frozen=True)
class PlainPlay:
    """What one plain replay did."""

    outcomes: Mapping[Call, CallOutcome]  # in recorded order
    unexpected_ocalls: int  # OCalls that the recording does not have at that point


def names(calls: Iterable[Call]) -> str:
    return listed(dict.fromkeys(call.name for call in calls))


def why_unfaithful(first: PlainPlay, second: PlainPlay) -> str | None:
    """Returns why two plain replays cannot stand for the recorded program, or None if they can."""
    calls = list(first.outcomes)
    for play in (first, second):
        if failed := next((call for call in calls if play.outcomes[call].status), None):
            status = play.outcomes[failed].status
            return explain_failure(f"{failed.name} ended with SGX error {status:#x}", calls)

    varying = [call for call in calls if first.outcomes[call] != second.outcomes[call]]
    departed = [call for call in calls if _departs(call, first, second)]
    if varying:
        cause = f"{names(varying)} gave other outputs in each of two replays. {RANDOM}"
        if misled := [call for call in departed if call.start >= varying[0].start]:
            return f"{_departure(misled, calls)}, after {cause}"
        if first.unexpected_ocalls or second.unexpected_ocalls:
            return f"the enclave made OCalls that the recording does not have, and {cause}"
        if len(varying) == len(calls):
            return f"a replay would compare nothing, since {cause}"
    if first.unexpected_ocalls != second.unexpected_ocalls:
        return f"the enclave made other OCalls in each of two replays. {RANDOM}"
    if 2 * len(departed) > len(calls):
        return f"{_departure(departed, calls)}. {_likely_cause(calls)}"
    return None


def explain_failure(what: str, calls: Sequence[Call]) -> str:
    """Adds the likely cause to a failure of the enclave that the recording does not have."""
    return f"the plain replay failed: {what}. {_likely_cause(calls)}"


def giving_addresses(calls: Sequence[Call]) -> list[Call]:
    """Returns the OCalls of `calls` that gave the enclave an address in the recorded process."""
    return [ocall for call in calls for ocall in ocalls_of(call) if _gives_address(ocall)]


def _likely_cause(calls: Sequence[Call]) -> str:
    if ocalls := giving_addresses(calls):
        return (
            f"The enclave got an address of the host's memory from {names(ocalls)}, "
            "and a replay does not have that memory"
        )
    return (
        "The enclave may depend on what a replay cannot repeat, such as random numbers, "
        "this machine's keys, or the host's memory"
    )


def _departure(departed: Sequence[Call], calls: Sequence[Call]) -> str:
    return (
        f"the replay leaves the recorded path: {len(departed):,} of {len(calls):,} ECalls "
        f"({names(departed)}) gave other results or made other OCalls than in the recording"
    )


def _departs(call: Call, first: PlainPlay, second: PlainPlay) -> bool:
    """Whether the call did something else than in the recording, beyond giving random outputs."""
    one, other = first.outcomes[call], second.outcomes[call]
    # The digest of an OCall that never came stays 0.
    if not (all(one.ocalls) and all(other.ocalls)):
        return True
    if one == other:
        return not agrees_with_trace(call, one)
    return one.result == other.result and not call.arguments.startswith(one.result)


def _gives_address(ocall: Call) -> bool:
    result = ocall.function.signature and ocall.function.signature.result
    if result and _holds_address(ocall.arguments[: result.size], result.kind == "pointer"):
        return True
    for parameter in ocall.parameters:
        buffer, contents = parameter.buffer, ocall.contents(parameter, after=True)
        if buffer and buffer.outward and contents and contents.payload:
            is_pointer = buffer.element.endswith("*")
            # A longer buffer is mostly data, in which some word may look like an address.
            is_examined = is_pointer or contents.size == _WORD
            if is_examined and _holds_address(contents.payload, is_pointer):
                return True
    return False


def _holds_address(data: bytes, is_pointer: bool) -> bool:
    words = (int.from_bytes(data[at : at + _WORD], "little") for at in range(0, len(data), _WORD))
    return any(word != 0 if is_pointer else word in _USUAL_ADDRESSES for word in words)
