"""Formats one call's arguments, result and status. The contents of buffers are never shown."""

from collections.abc import Iterator

import numpy as np

from callfold.analyzer.structure.source_places import SourcePlaces
from callfold.edl import Field
from callfold.progress import Progress
from callfold.store import Call, Frame, Stack
from callfold.store.trace.call_table import CallTable
from callfold.store.trace.status import status_name

_CHUNK = 20_000


def placed_calls(table: CallTable, progress: Progress) -> Iterator[tuple[Call, Frame]]:
    """Yields every call with its source line, which for an OCall lies in the enclave.

    That is an empty frame if the OCall has no stack there.

    The `Call` objects are made a few thousand at a time, so that a long trace fits in memory.
    """
    places, place_by_stack = SourcePlaces(table), dict[Stack, Frame]()
    for at in range(0, len(table), _CHUNK):
        progress("writing the calls", at / len(table))
        rows = np.arange(at, min(at + _CHUNK, len(table)))
        for index, call in enumerate(table.at(rows)):
            has_place = call.function.kind == "ecall" or call.stack.in_enclave
            if has_place and call.stack not in place_by_stack:
                place_by_stack[call.stack] = places.usual_place(rows[index : index + 1])
            yield call, place_by_stack[call.stack] if has_place else Frame("")


def outcome(status: int | None) -> str:
    return "unfinished" if status is None else status_name(status)


def arguments(call: Call) -> dict[str, str]:
    """Returns the formatted arguments by name, or an empty dict if they were not recorded."""
    return {p.name: _value(call, p) for p in call.parameters} if call.arguments else {}


def result(call: Call) -> str:
    signature = call.function.signature
    field = signature.result if signature else None
    return _value(call, field) if field and call.arguments and call.status == 0 else ""


def _value(call: Call, field: Field) -> str:
    if field.buffer and (seen := call.contents(field, after=field.buffer.outward)):
        return f"{seen.used} of {seen.size} bytes"
    if field.kind == "pointer":
        return f"{bits:#x}" if (bits := field.bits(call.arguments)) else "NULL"
    value = field.value(call.arguments) if len(call.arguments) >= field.offset + field.size else b""
    return f"{len(value)} bytes" if isinstance(value, bytes) else str(value)
