"""What each call gave in one run, in a form that compares across runs and with the trace."""

from collections.abc import Sequence
from typing import NamedTuple

from callfold.edl import Field
from callfold.hotcall.replay.handles import Handles, Spot
from callfold.hotcall.replay.placement import Placement
from callfold.hotcall.replay.tape import Tape
from callfold.store import Call


class Outcome(NamedTuple):
    status: int
    result: bytes
    buffers: dict[Field, bytes]  # without their trailing zeroes
    ocalls: tuple[int, ...]  # a digest of what each was given


def read_outcomes(
    tape: Tape, placed: dict[Call, Placement], calls: Sequence[Call], handles: Handles
) -> dict[Call, Outcome]:
    """Handles are translated back to the recorded ones. `calls` are in recorded order."""
    recorded: dict[tuple[object, int], int] = {}

    def translated(call: Call, field: Field, data: bytes, width: int) -> bytes:
        if not call.function.is_handle(field):
            return data
        words = []
        for offset in range(0, len(data.rstrip(b"\0")), width):
            spot = Spot(call, field, offset, width)
            live = int.from_bytes(data[offset : offset + width], "little")
            if live and spot in handles.issued:
                recorded[spot.kind, live] = handles.issued[spot]
            words.append(recorded.get((spot.kind, live), live).to_bytes(8, "little")[:width])
        return b"".join(words).ljust(len(data), b"\0")

    outcomes = {}
    for call in calls:
        placement, signature = placed[call], call.function.signature
        result, buffers = b"", {}
        if signature and (field := signature.result):
            result = translated(call, field, tape.read(placement.result, field.size), field.size)
        for field, (address, size) in placement.buffers.items():
            if field.buffer and field.buffer.outward:
                data = tape.read(address, size)
                if field.buffer.size in (4, 8):
                    data = translated(call, field, data, int(field.buffer.size))
                buffers[field] = data.rstrip(b"\0")
        digests = tuple(map(tape.number, placement.ocall_digests))
        outcomes[call] = Outcome(tape.number(placement.report), result, buffers, digests)
    return outcomes


def agrees_with_trace(call: Call, outcome: Outcome) -> bool:
    """As far as the trace can tell: without payloads, it has only a buffer's used length."""
    for field, data in outcome.buffers.items():
        contents = call.contents(field, after=True)
        if contents and contents.payload is not None and contents.payload != data:
            return False
        if contents and contents.used != len(data) and not call.function.is_handle(field):
            return False
    return outcome.status == 0 and call.arguments.startswith(outcome.result)
