"""Matches the parameters that a function has in the IR with those that the EDL gives it."""

from callfold.edl import Field, Signature
from callfold.suggest.source.ir.operations import FormalParameter, Routine


def edl_parameters(call: Signature, routine: Routine) -> list[Field] | None:
    """Returns the EDL's parameter for each of the IR's, or None if they do not correspond.

    The IR adds a pointer for a large result, and splits a small struct into NAME.coerce0 and 1.
    A definition may leave out the last parameters, since the caller alone makes room for them."""
    fields, left = list[Field](), list(call.parameters)
    for parameter in routine.parameters:
        if parameter.is_result and call.result:
            fields.append(call.result)
        elif parameter.name.endswith(".coerce1") and fields:
            fields.append(fields[-1])
        elif left:
            fields.append(left.pop(0))
        else:
            return None
    if left and not all(map(_is_same_kind, fields, routine.parameters)):
        return None
    return fields


def _is_same_kind(field: Field, parameter: FormalParameter) -> bool:
    kinds = {"pointer": "pointer", "int": "integer", "uint": "integer"}
    return kinds.get(field.kind) == parameter.type.kind
