"""Reads from an OCall's signature and values what it seems to do, without regard to its name.

These are guesses for the report. No rewrite rests on them.
"""

from collections.abc import Sequence
from functools import lru_cache

from callfold.edl import Field
from callfold.store import Call, Function

_NEARLY_ALWAYS = 0.95


def _parameters(function: Function) -> tuple[Field, ...]:
    return function.signature.parameters if function.signature else ()


def _extents(parameter: Field) -> list[str]:
    """Returns the names of the parameters that give a buffer's length."""
    buffer = parameter.buffer
    return [name for name in (buffer.size, buffer.count) if isinstance(name, str)] if buffer else []


@lru_cache(maxsize=4096)
def descriptor_of(function: Function) -> Field | None:
    """Returns the parameter that seems to name the file or the connection that an OCall works on.

    By C's convention it is the first input: an integer, an opaque pointer or a context struct. An
    OCall that begins with a string or with data has none.
    """
    parameters = _parameters(function) if function.kind == "ocall" else ()
    lengths = {name for parameter in parameters for name in _extents(parameter)}
    first = next((p for p in parameters if not p.buffer or p.buffer.inward), None)
    if not first or first.name in lengths or first.kind == "float":
        return None
    is_data = first.buffer and (first.buffer.terminated or first.buffer.is_list or _extents(first))
    return None if is_data else first


def descriptor_in(call: Call) -> object:
    """Returns the value of a call's descriptor, or None if it has none."""
    descriptor = descriptor_of(call.function)
    return call.input(descriptor) if descriptor and call.arguments else None


def opens(call: Call, descriptor: object) -> bool:
    """Returns whether a call seems to have returned this descriptor, and not a count."""
    if not call.result or call.result != descriptor or call.signed_result < 0:
        return False
    is_transfer = any(_extents(p) for p in call.parameters if p.buffer and p.buffer.outward)
    return not is_transfer and descriptor not in call.inputs()


@lru_cache(maxsize=4096)
def read_length(function: Function) -> Field | None:
    """Returns the parameter that says how much to read, if the OCall is shaped like `recv`.

    Such an OCall has a descriptor, fills one buffer of a given length, and returns an integer.
    """
    signature = function.signature
    sized = [p for p in _parameters(function) if _extents(p)]
    if not (signature and signature.result and descriptor_of(function) and len(sized) == 1):
        return None
    is_filled = sized[0].buffer and not sized[0].buffer.inward
    is_counted = signature.result.kind in ("int", "uint")
    return signature.parameter(_extents(sized[0])[-1]) if is_filled and is_counted else None


@lru_cache(maxsize=4096)
def sends_data(function: Function) -> bool:
    """Returns whether an OCall hands the host a buffer of a given length, as `write` does."""
    return any(p.buffer and not p.buffer.outward and _extents(p) for p in _parameters(function))


@lru_cache(maxsize=4096)
def filled_buffers(function: Function) -> list[Field]:
    return [p for p in _parameters(function) if p.buffer and p.buffer.outward]


def only_acknowledges(calls: Sequence[Call]) -> bool:
    """Returns whether these calls of one OCall tell the enclave nothing but that they succeeded.

    They fill no buffer, and nearly all return 0, 1, an argument or the length of their string.
    """
    function = calls[0].function
    if filled_buffers(function) not in ([], [descriptor_of(function)]):
        return False
    if not function.has_outputs or sends_data(function):
        return True
    if filled_buffers(function) or not calls[0].parameters:
        return False
    guesses: list[list[object]] = [[0] * len(calls), [1] * len(calls)]
    for parameter in calls[0].parameters:
        if parameter.buffer:
            given = (call.contents(parameter, after=False) for call in calls)
            guesses.append([contents and contents.used for contents in given])
        else:
            guesses.append([call.input(parameter) for call in calls])
    return any(
        sum(call.result == value for call, value in zip(calls, guess, strict=True))
        >= _NEARLY_ALWAYS * len(calls)
        for guess in guesses
    )


def has_unchecked_pointer(function: Function) -> bool:
    """Returns whether the callee may use memory that the bridge does not copy."""
    return any(p.is_unchecked or (p.buffer and not p.buffer.copied) for p in _parameters(function))
