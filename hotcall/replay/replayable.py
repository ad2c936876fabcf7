"""Picks the calls to replay, and refuses a trace whose calls cannot be made again."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from callfold.errors import CallfoldError
from callfold.hotcall.replay.handles import Handles
from callfold.store import Call, Trace

MOST_CALLS = 500_000  # each takes up to 5 kB
_NAMED = 12
_LARGEST_BUFFER = 1 << 30
RERUN = "`callfold replay TRACE PLAN -- CMD` measures the program itself instead"


def beginning(trace: Trace, until_ns: int | None, note: Callable[[str], None]) -> Trace:
    """As much of an open trace as can be replayed in memory, with all that its calls led to."""
    table = trace.table
    if len(table) <= MOST_CALLS:
        return trace.loaded()
    reach = f"the first {MOST_CALLS:,} of {len(table):,} calls"
    reach += f", up to {table.start[MOST_CALLS] / 1e9:.3f} s"
    if until_ns is not None and until_ns >= table.start[MOST_CALLS]:
        raise CallfoldError(f"a replay holds only {reach}: give an earlier --to; {RERUN}")
    note(f"replaying {reach}")
    kept = np.arange(len(table)) < MOST_CALLS
    for rows in table.levels:
        kept[rows] = kept[table.parent[rows]]
    return replace(trace, calls=table.only(kept)).loaded()


def root_calls(trace: Trace) -> list[Call]:
    """The successful root ECalls into the enclaves that the EDL describes."""
    if trace.lost:
        raise CallfoldError(f"the trace lost calls (record with --lossless); {RERUN}")
    if trace.partial:
        why = "; ".join(trace.partial)
        raise CallfoldError(f"a replay needs every call since the enclave began ({why}); {RERUN}")
    calls = [
        c for c in trace.calls if not c.parent and _is_replayed(c) and c.function.enclave.layout
    ]
    if not calls:
        raise CallfoldError("the trace has no ECall to replay: record again with --edl")
    for enclave in dict.fromkeys(call.function.enclave for call in calls):
        if not enclave.path:
            raise CallfoldError("the trace does not say which file the enclave was loaded from")
        for path in (enclave.path, enclave.urts):
            if not Path(path).is_file():
                raise CallfoldError(f"replay needs {path}, which is not there any more")
    return calls


def ocalls_of(call: Call) -> list[Call]:
    """One thread never has to wait, so the SDK's own OCalls are not expected again."""
    return [c for c in call.children if c.function.kind == "ocall" and not c.function.synchronises]


def nested_in(ocall: Call) -> list[Call]:
    return [call for call in ocall.children if _is_replayed(call) and call.function.enclave.layout]


def with_nested(call: Call) -> Iterator[Call]:
    yield call
    for ocall in ocalls_of(call):
        for nested in nested_in(ocall):
            yield from with_nested(nested)


def check_replayable(calls: list[Call], handles: Handles) -> None:
    problems: dict[str, dict[str, None]] = {}
    for call in calls:
        for each in (call, *ocalls_of(call)):
            if problem := _problem(each, handles):
                problems.setdefault(problem, {})[each.name] = None
    if problems:
        reasons = (
            f"{', '.join(list(names)[:_NAMED])}{' and others' * (len(names) > _NAMED)}: {problem}"
            for problem, names in problems.items()
        )
        raise CallfoldError(f"cannot replay {'; nor '.join(reasons)}; {RERUN}")


def _is_replayed(call: Call) -> bool:
    """A call that failed was stopped by the uRTS or by its bridge, and changed nothing."""
    return call.function.kind == "ecall" and call.status == 0


def _problem(call: Call, handles: Handles) -> str | None:
    signature, is_ocall = call.function.signature, call.function.kind == "ocall"
    if call.function.number == call.function.enclave.runtime_ecall and not is_ocall:
        return "the program already folds its calls"
    if signature is None or len(call.arguments) != signature.size:
        return "the arguments were not recorded"
    remapped = {spot.field for spot in handles.uses.get(call, ())}
    hints = call.function.enclave.hints
    for parameter in signature.parameters:
        buffer = parameter.buffer
        if not parameter.bits(call.arguments):
            continue
        is_name = parameter in remapped or hints.is_identity(call.name, parameter)
        if parameter.is_unchecked and not is_ocall and not is_name:
            return "a user_check pointer leads into the program (give it a role with --hints)"
        if buffer and buffer.deep:
            return "a deep copy's members are not recorded"
        sides = (call.contents(parameter, after=after) for after in (False, True) if buffer)
        if any(contents and contents.size > _LARGEST_BUFFER for contents in sides):
            return f"a buffer is larger than {_LARGEST_BUFFER >> 30} GiB"
        if buffer and (buffer.outward if is_ocall else buffer.inward):
            contents = call.contents(parameter, after=is_ocall)
            if contents is None or (contents.payload is None and contents.used):
                return "buffer contents are missing (record with --payloads; up to 1 MiB each)"
    return None
