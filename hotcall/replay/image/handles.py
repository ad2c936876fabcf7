"""Links each use of a handle to the call that issued it.

A fresh enclave may issue other values than the recorded ones. So a replay copies each handle from
the output of the call that issued it into the arguments of the calls that use it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from callfold.edl import Field
from callfold.store import Call, Enclave


class HandleLocation(NamedTuple):
    """Where a call holds a handle: in its result, an argument, or an element of a buffer."""

    call: Call
    field: Field
    offset: int = 0  # the offset in the buffer, if the field is one
    size: int = 8

    @property
    def kind(self) -> tuple[Enclave, str]:
        """The namespace of the handle's value. All pointers share one, since they may be cast."""
        enclave = self.call.function.enclave
        handle = enclave.hints.handle_of(self.field)
        return enclave, "*" if not handle or handle.type.endswith("*") else handle.type


class Handles:
    def __init__(self, calls: Sequence[Call]) -> None:
        """`calls` are the ECalls in recorded order, nested ones included."""
        # Each output that issues a handle, with its recorded value.
        self.issued: dict[HandleLocation, int] = {}
        # For each call, maps an input that takes a handle to the output that issued the handle.
        self.uses: dict[Call, dict[HandleLocation, HandleLocation]] = {}
        latest: dict[tuple[object, int], HandleLocation] = {}
        for call in calls:
            self.uses[call] = {
                location: issuer
                for location, value in handle_values(call, after=False)
                if (issuer := latest.get((location.kind, value)))
            }
            for location, value in handle_values(call, after=True):
                hinted = call.function.enclave.hints.handle_of(location.field)
                # A value that was seen before is a new handle only if the hints say that this call
                # creates handles.
                if (location.kind, value) not in latest or (hinted and call.name in hinted.create):
                    latest[location.kind, value] = location
                    self.issued[location] = value


def handle_locations(call: Call, *, after: bool) -> Iterator[HandleLocation]:
    """Yields the locations of the handles that a call takes or, with `after`, gives back."""
    function = call.function
    result = function.signature and function.signature.result
    if after and result and function.is_handle(result):
        yield HandleLocation(call, result, 0, result.size)
    for field in filter(function.is_handle, call.parameters):
        if not field.buffer:
            if not after:
                yield HandleLocation(call, field, 0, field.size)
        elif (contents := call.contents(field, after=after)) and field.buffer.size in (4, 8):
            width = int(field.buffer.size)
            yield from (
                HandleLocation(call, field, at, width) for at in range(0, contents.used, width)
            )


def handle_values(call: Call, *, after: bool) -> Iterator[tuple[HandleLocation, int]]:
    """Yields each of `handle_locations` with its recorded value, unless that is null."""
    payloads: dict[Field, bytes] = {}
    for location in handle_locations(call, after=after):
        if not location.field.buffer:
            value = location.field.bits(call.arguments)
        else:
            if location.field not in payloads:
                contents = call.contents(location.field, after=after)
                payloads[location.field] = (contents and contents.payload) or b""
            value = int.from_bytes(
                payloads[location.field][location.offset :][: location.size], "little"
            )
        if value:
            yield location, value
