"""One call as it is shown: its arguments, its outcome and its place. Contents never are."""

from collections.abc import Iterator

import numpy as np

from callfold.analyzer.places import Places
from callfold.edl import Field
from callfold.progress import Progress
from callfold.store import Call, Frame, Stack
from callfold.store.status import status_name
from callfold.store.table import CallTable

_BATCH = 20_000


def placed_calls(table: CallTable, progress: Progress) -> Iterator[tuple[Call, Frame]]:
    """Every call, with where an ECall was made. Only a few are in memory at a time."""
    places, known = Places(table), dict[Stack, Frame]()
    for at in range(0, len(table), _BATCH):
        progress("writing the calls", at / len(table))
        rows = np.arange(at, min(at + _BATCH, len(table)))
        for index, call in enumerate(table.at(rows)):
            is_ecall = call.function.kind == "ecall"
            if is_ecall and call.stack not in known:
                known[call.stack] = places.usual(rows[index : index + 1])
            yield call, known[call.stack] if is_ecall else Frame("")


def outcome(call: Call) -> str:
    return "unfinished" if call.status is None else status_name(call.status)


def arguments(call: Call) -> dict[str, str]:
    """By name; empty if they were not recorded."""
    return {p.name: _value(call, p) for p in call.parameters} if call.arguments else {}


def result(call: Call) -> str:
    field = call.function.signature and call.function.signature.result
    return _value(call, field) if field and call.arguments and call.status == 0 else ""


def _value(call: Call, field: Field) -> str:
    if field.buffer and (seen := call.contents(field, after=field.buffer.outward)):
        return f"{seen.used} of {seen.size} bytes"
    if field.kind == "pointer":
        return f"{bits:#x}" if (bits := field.bits(call.arguments)) else "NULL"
    value = field.value(call.arguments) if len(call.arguments) >= field.offset + field.size else b""
    return f"{len(value)} bytes" if isinstance(value, bytes) else str(value)
