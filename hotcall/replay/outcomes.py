"""Reads what each call returned in a run, in a form that can be compared across runs."""

from collections.abc import Sequence
from typing import NamedTuple

from callfold.edl import Field
from callfold.hotcall.replay.image.handles import HandleLocation, Handles
from callfold.hotcall.replay.image.memory_image import MemoryImage
from callfold.hotcall.replay.image.placement import Placement
from callfold.store import Call


class CallOutcome(NamedTuple):
    status: int
    result: bytes
    buffers: dict[Field, bytes]  # without their trailing zeroes
    ocalls: tuple[int, ...]  # a digest of the inputs of each OCall that the call made


def read_outcomes(
    image: MemoryImage, placed: dict[Call, Placement], calls: Sequence[Call], handles: Handles
) -> dict[Call, CallOutcome]:
    """Returns each call's outcome, with fresh handles translated back to the recorded values.

    `calls` must be in recorded order.
    """
    recorded_values: dict[tuple[object, int], int] = {}

    def translated(call: Call, field: Field, data: bytes, width: int) -> bytes:
        if not call.function.is_handle(field):
            return data
        words = []
        for offset in range(0, len(data.rstrip(b"\0")), width):
            location = HandleLocation(call, field, offset, width)
            live = int.from_bytes(data[offset : offset + width], "little")
            if live and location in handles.issued:
                recorded_values[location.kind, live] = handles.issued[location]
            words.append(
                recorded_values.get((location.kind, live), live).to_bytes(8, "little")[:width]
            )
        return b"".join(words).ljust(len(data), b"\0")

    outcomes = {}
    for call in calls:
        placement, signature = placed[call], call.function.signature
        result, buffers = b"", {}
        if signature and (field := signature.result):
            result = translated(call, field, image.read(placement.result, field.size), field.size)
        for field, (address, size) in placement.buffers.items():
            if field.buffer and field.buffer.outward:
                data = image.read(address, size)
                if field.buffer.size in (4, 8):
                    data = translated(call, field, data, int(field.buffer.size))
                buffers[field] = data.rstrip(b"\0")
        digests = tuple(map(image.number, placement.ocall_digests))
        outcomes[call] = CallOutcome(image.number(placement.report), result, buffers, digests)
    return outcomes


def with_result(outcome: CallOutcome, result: int) -> CallOutcome:
    size = len(outcome.result)
    return outcome._replace(result=(result % (1 << 8 * size)).to_bytes(size, "little"))


def agrees_with_trace(call: Call, outcome: CallOutcome) -> bool:
    """Whether the outcome matches the recorded call.

    Without payloads, only the used length of each output buffer can be compared.
    """
    for field, data in outcome.buffers.items():
        contents = call.contents(field, after=True)
        if contents and contents.payload is not None and contents.payload != data:
            return False
        if contents and contents.used != len(data) and not call.function.is_handle(field):
            return False
    return outcome.status == 0 and call.arguments.startswith(outcome.result)
