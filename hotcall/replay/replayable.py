"""Picks the calls to replay, and refuses a trace whose calls cannot be made again."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from callfold.arrays import spread
from callfold.edl import Field
from callfold.errors import CallfoldError
from callfold.hotcall.replay.image.handles import Handles
from callfold.store import Call, Trace

MOST_CALLS = 500_000  # a replay needs up to 5 kB of memory for each call
_MAX_NAMES_LISTED = 12
_LARGEST_BUFFER = 1 << 30
_SAMPLE = 1000


class NotReplayableError(CallfoldError):
    """The recorded calls cannot stand for the program, so only running it can measure it."""


def listed(names: Collection[str]) -> str:
    shown = ", ".join(list(names)[:_MAX_NAMES_LISTED])
    return f"{shown} and others" if len(names) > _MAX_NAMES_LISTED else shown


def load_first_calls(trace: Trace, until_ns: int | None, note: Callable[[str], None]) -> Trace:
    """Loads the first MOST_CALLS calls of an open trace, and the calls nested in them.

    Raises an error if `until_ns` lies beyond those calls.
    """
    table = trace.table
    if len(table) <= MOST_CALLS:
        return trace.loaded()
    reach = f"the first {MOST_CALLS:,} of {len(table):,} calls"
    reach += f", up to {table.start[MOST_CALLS] / 1e9:.3f} s"
    if until_ns is not None and until_ns >= table.start[MOST_CALLS]:
        raise NotReplayableError(f"a replay holds only {reach}: give an earlier --to")
    note(f"replaying {reach}")
    kept = np.arange(len(table)) < MOST_CALLS
    for rows in table.levels:
        kept[rows] = kept[table.parent[rows]]
    return replace(trace, calls=table.only(kept)).loaded()


def seems_replayable(trace: Trace) -> bool:
    """Whether an open trace has every call since the enclave began, and their buffers' contents.

    Only a sample of the calls is read, so this serves for advice alone.
    """
    sample = trace.table.at(spread(np.arange(len(trace.table), dtype=np.int32), _SAMPLE))
    inputs = ((call, p) for call in sample if call.arguments for p in call.parameters)
    lacks = any(p.bits(call.arguments) and _lacks_contents(call, p) for call, p in inputs)
    return not (trace.partial or trace.lost or lacks)


def root_calls(trace: Trace) -> list[Call]:
    """Returns the successful outermost ECalls into the enclaves that an EDL describes."""
    if trace.lost:
        raise NotReplayableError("the trace lost calls (record with --lossless)")
    if trace.partial:
        why = "; ".join(trace.partial)
        raise NotReplayableError(f"a replay needs every call since the enclave began ({why})")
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
    """Returns the OCalls that the call is expected to make again in a replay.

    The SDK's OCalls for sleeping and waking are left out, since a single thread never waits.
    """
    return [c for c in call.children if c.function.kind == "ocall" and not c.function.synchronises]


def nested_in(ocall: Call) -> list[Call]:
    return [call for call in ocall.children if _is_replayed(call) and call.function.enclave.layout]


def with_nested(call: Call) -> Iterator[Call]:
    """Yields the call, and every replayed ECall that is nested in it."""
    yield call
    for ocall in ocalls_of(call):
        for nested in nested_in(ocall):
            yield from with_nested(nested)


def check_replayable(calls: list[Call], handles: Handles) -> None:
    """Raises an error that names the calls that cannot be made again, grouped by the reason."""
    problems: dict[str, dict[str, None]] = {}
    for call in calls:
        for each in (call, *ocalls_of(call)):
            if problem := _problem(each, handles):
                problems.setdefault(problem, {})[each.name] = None
    if problems:
        reasons = [f"{listed(names)}: {problem}" for problem, names in problems.items()]
        raise NotReplayableError(f"cannot replay {'; nor '.join(reasons)}")


def _is_replayed(call: Call) -> bool:
    """Only successful ECalls are replayed.

    A failed one was stopped by the uRTS or by its bridge, and so changed nothing.
    """
    return call.function.kind == "ecall" and call.status == 0


def _problem(call: Call, handles: Handles) -> str | None:
    """Returns the reason why this ECall or OCall cannot be replayed, or None if it can."""
    signature, is_ocall = call.function.signature, call.function.kind == "ocall"
    if call.function.number == call.function.enclave.runtime_ecall and not is_ocall:
        return "the program already folds its calls"
    if signature is None or len(call.arguments) != signature.size:
        return "the arguments were not recorded"
    remapped = {location.field for location in handles.uses.get(call, ())}
    hints = call.function.enclave.hints
    for parameter in signature.parameters:
        buffer = parameter.buffer
        if not parameter.bits(call.arguments):
            continue
        is_identity = parameter in remapped or hints.is_identity(call.name, parameter)
        if parameter.is_unchecked and not is_ocall and not is_identity:
            return "a user_check pointer leads into the program (give it a role with --hints)"
        if buffer and buffer.deep:
            return "a deep copy's members are not recorded"
        sides = (call.contents(parameter, after=after) for after in (False, True) if buffer)
        if any(contents and contents.size > _LARGEST_BUFFER for contents in sides):
            return f"a buffer is larger than {_LARGEST_BUFFER >> 30} GiB"
        if _lacks_contents(call, parameter):
            return "buffer contents are missing (record with --payloads; up to 1 MiB each)"
    return None


def _lacks_contents(call: Call, parameter: Field) -> bool:
    """Whether the parameter is a buffer that goes into the enclave, and was not stored."""
    buffer, is_ocall = parameter.buffer, call.function.kind == "ocall"
    if not (buffer and (buffer.outward if is_ocall else buffer.inward)):
        return False
    contents = call.contents(parameter, after=is_ocall)
    return contents is None or (contents.payload is None and contents.used > 0)
