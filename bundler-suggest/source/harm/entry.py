"""Starts the proof from whatever the bridge may pass to an ECall."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from callfold.edl import Field, Signature
from callfold.suggest.source.effects import Span, Strays
from callfold.suggest.source.harm.frame import NotShownError, limits_of
from callfold.suggest.source.harm.proof_calls import LOCKS, Proof
from callfold.suggest.source.harm.ranges import (
    NULL,
    ONE,
    ZERO,
    Extent,
    Number,
    Path,
    Pointer,
    Value,
    between,
    constant,
)
from callfold.suggest.source.ir.operations import Routine
from callfold.suggest.source.link.linked_program import LinkedProgram
from callfold.suggest.source.link.parameters import edl_parameters

_MOST_BUFFERS = 5  # each doubles the work, since it may be null
_LONGEST_STRING = 1 << 47
_Use = tuple[Path, Number, Number | None]  # an argument, and an index into an array


class Harmlessness(NamedTuple):
    harm: str  # why the proof failed, or ""
    strays: dict[tuple[str, str], Strays]


def prove_harmless(program: LinkedProgram, call: Signature) -> Harmlessness:
    """Only inputs may be null: whoever makes a call ahead gives it buffers for its outputs."""
    uses: dict[tuple[str, str], list[_Use]] = defaultdict(list)
    for routine in program.entries[call.name].definitions:
        fields = edl_parameters(call, routine) or []
        try:
            for path, given in _starts(call, routine):
                lengths = [each.length for each in given.values() if isinstance(each, Pointer)]
                proof = Proof(program, lengths)
                proof.enter(routine, [given[field] for field in fields], path)
                for field, argument in given.items():
                    if isinstance(argument, Number):
                        for array, where, index in proof.accesses:
                            uses[array, field.name].append((where, argument, index))
        except NotShownError as error:
            return Harmlessness(f"{program.place(error.op)}: {error}", {})
        except RecursionError:
            return Harmlessness(f"{program.place(routine.start())}: it nests too deeply", {})
    return Harmlessness("", {key: strays for key, own in uses.items() if (strays := _strays(own))})


def _strays(uses: Sequence[_Use]) -> Strays | None:
    """None if the argument is never the index."""
    exact: list[Span] = []
    astray: list[_Use] = []
    for path, argument, index in uses:
        if index and path.least(index, argument) == 0 == path.most(index, argument):
            exact.append((path.least(index), path.most(index)))
        else:
            astray.append((path, argument, index))
    if not exact:
        return None
    return Strays(
        (max(min(exact)[0], 0), max(high for _, high in exact)),
        frozenset((p.least(x), p.most(x)) for p, x, _ in astray),
        frozenset((p.least(i), p.most(i)) if i else (0, 1 << 64) for p, _, i in astray),
    )


def _starts(call: Signature, routine: Routine) -> Iterator[tuple[Path, dict[Field, Value]]]:
    """Yields the arguments for each choice of which buffers are null."""
    numbers = {field.name: _any_number(field) for field in call.parameters}
    values: dict[Field, Value] = {field: numbers[field.name] for field in call.parameters}
    for field, parameter in zip(
        edl_parameters(call, routine) or (), routine.parameters, strict=False
    ):
        if parameter.is_copied or parameter.is_result:
            values[field] = Pointer(Extent(field.name), field.size, ZERO, ONE)
    buffers = {p: _buffer(p, numbers) for p in call.parameters if p.buffer}
    if len(buffers) > _MOST_BUFFERS:
        raise NotShownError(routine.start(), "it has too many buffers to follow")
    for chosen in product(*([pointer, NULL] for pointer in buffers.values())):
        path: Path | None = Path({LOCKS: ZERO})
        for (field, whole), given in zip(buffers.items(), chosen, strict=True):
            if path and whole and field.buffer:
                # The bridge passes null for an empty buffer.
                if given != NULL:
                    path = path.within(whole.length, ZERO, 1 if field.buffer.copied else 0, None)
                elif not field.buffer.inward:
                    path = path.within(whole.length, ZERO, None, 0)
        if path:
            yield path, values | dict(zip(buffers, chosen, strict=True))


def _any_number(field: Field) -> Number | None:
    if field.kind not in ("int", "uint"):
        return None
    return between(*limits_of(8 * field.size, is_signed=field.kind == "int"))


def _buffer(field: Field, numbers: dict[str, Number | None]) -> Pointer | None:
    buffer = field.buffer
    assert buffer
    size, count, unit = buffer.size, buffer.count, 1
    if isinstance(size, int):
        unit, length = size, numbers[count] if isinstance(count, str) else constant(count)
    else:
        length = numbers[size] if count == 1 else None
    if buffer.terminated:
        length = between(1, _LONGEST_STRING)
    # What a hint declares to be an input may lie in memory that cannot be written.
    region = Extent(field.name, is_const=not (buffer.copied or buffer.outward))
    return Pointer(region, unit, ZERO, length) if length else None
