"""Follows handles from the call that issued them, since a fresh enclave may issue other values."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from callfold.edl import Field
from callfold.store import Call, Enclave


class Spot(NamedTuple):
    """One value of a call: its result, an argument, or an element of a buffer."""

    call: Call
    field: Field
    offset: int = 0  # in the buffer
    size: int = 8

    @property
    def kind(self) -> tuple[Enclave, str]:
        """Plain pointers are all one kind, since a program may cast them."""
        enclave = self.call.function.enclave
        handle = enclave.hints.handle_of(self.field)
        return enclave, "*" if not handle or handle.type.endswith("*") else handle.type


class Handles:
    def __init__(self, calls: Sequence[Call]) -> None:
        """`calls` are the ECalls in recorded order, nested ones included."""
        self.issued: dict[Spot, int] = {}  # with the recorded value
        self.uses: dict[Call, dict[Spot, Spot]] = {}  # from an input to where it was issued
        latest: dict[tuple[object, int], Spot] = {}
        for call in calls:
            given = ((s, latest.get((s.kind, v))) for s, v in handle_values(call, after=False))
            self.uses[call] = {spot: origin for spot, origin in given if origin}
            for spot, value in handle_values(call, after=True):
                hinted = call.function.enclave.hints.handle_of(spot.field)
                if (spot.kind, value) not in latest or (hinted and call.name in hinted.create):
                    latest[spot.kind, value] = spot
                    self.issued[spot] = value


def handle_spots(call: Call, *, after: bool) -> Iterator[Spot]:
    """Where a call takes handles, or where it gives them."""
    function = call.function
    result = function.signature and function.signature.result
    if after and result and function.is_handle(result):
        yield Spot(call, result, 0, result.size)
    for field in filter(function.is_handle, call.parameters):
        if not field.buffer:
            if not after:
                yield Spot(call, field, 0, field.size)
        elif (contents := call.contents(field, after=after)) and field.buffer.size in (4, 8):
            width = int(field.buffer.size)
            yield from (Spot(call, field, at, width) for at in range(0, contents.used, width))


def handle_values(call: Call, *, after: bool) -> Iterator[tuple[Spot, int]]:
    """The recorded handles at those spots, other than null ones."""
    payloads: dict[Field, bytes] = {}
    for spot in handle_spots(call, after=after):
        if not spot.field.buffer:
            value = spot.field.bits(call.arguments)
        else:
            if spot.field not in payloads:
                contents = call.contents(spot.field, after=after)
                payloads[spot.field] = (contents and contents.payload) or b""
            value = int.from_bytes(payloads[spot.field][spot.offset :][: spot.size], "little")
        if value:
            yield spot, value
