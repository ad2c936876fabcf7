"""Packs the rules about OCalls.

codegen/gate_header.py and the macros of hotcall_gate.h state the same rules as C.
"""

from collections.abc import Iterator

from callfold.edl import Field, Layout, Signature
from callfold.edl.hints.ocall_hints import Expectation
from callfold.hotcall.packed.codes import Kind, buffer_role, constant_size, type_code
from callfold.store.plan.engine_rules import Rule
from callfold.store.plan.foldable_ocalls import why_not_copyable
from callfold.store.trace.calls import is_synchronisation

_FIELD_SHIFT = 16  # as in common/mailbox.h


def _field(member: Field | None) -> int:
    return member.offset << _FIELD_SHIFT | type_code(member) if member else 0


def _named(ocall: Signature, name: int | str) -> int:
    """Returns the field of a parameter, or 0 if `name` is a number."""
    return _field(ocall.parameter(name)) if isinstance(name, str) else 0


def describe_ocalls(layout: Layout) -> Iterator[tuple[int, ...]]:
    """Yields the rules that say where the arguments of each OCall lie, if they can be copied."""
    for number, ocall in enumerate(layout.ocalls):
        if is_synchronisation(ocall.name):
            yield Kind.SDK_OCALL, number
        if why_not_copyable(ocall):
            continue
        at = ocall.errno_offset
        errno = None if at is None else Field("errno", "int", "int", at, 4)
        yield Kind.OCALL, number, ocall.size, _field(ocall.result), _field(errno)
        for p in ocall.parameters:
            if buffer := p.buffer:
                extents = _named(ocall, buffer.size), _named(ocall, buffer.count)
                role, unit = buffer_role(buffer), constant_size(buffer)
                yield Kind.OCALL_BUFFER, number, p.offset, role, unit, *extents
            else:
                yield Kind.OCALL_VALUE, number, p.offset, p.size


def ocall_row(rule: Rule, ocall: Signature, number: int) -> tuple[int, ...]:
    """Returns the row for a rule whose first operand is this OCall."""
    name = rule.name.removesuffix("_ALONE")
    match name, *rule.operands[1:]:
        case "CHAIN", Expectation(result, guard):
            constant = 0 if isinstance(result, str) else result
            condition = (_named(ocall, guard[0]), guard[1]) if guard else ()
            return Kind.CHAIN, number, _named(ocall, result), constant, *condition
        case "OVERWRITES", str(buffer):
            return Kind.OVERWRITES, number, _named(ocall, buffer) >> _FIELD_SHIFT
        case _:
            kind = Kind.HOT_OCALL if name == "SWITCHLESS_OCALL" else Kind[name]
            return kind, number, name != rule.name
