"""Parses the hints that give the roles of user_check pointers: what a call does with each."""

from callfold.edl.marshalling.layout import WORD_MASK, Buffer, Field, Signature
from callfold.tables import TomlTable, did_you_mean

_ROLES = ("identity", "in", "out", "inout", "string")
_CHARACTER_WIDTHS = {"char": 1, "unsigned char": 1, "uint8_t": 1, "void": 1, "wchar_t": 4}


def parse_roles(table: TomlTable, call: Signature) -> dict[str, Buffer | None]:
    """Returns the buffer behind each pointer that `table` names, or None for an "identity"."""
    if call.unknown:
        return {}  # A call of unknown layout is recorded without arguments, so roles do not matter.
    roles = {}
    for name, given in table.data.items():
        parameter = call.parameter(name)
        if parameter is None:
            names = [parameter.name for parameter in call.parameters]
            table.fail(f"{call.name} has no parameter '{name}'{did_you_mean(name, names)}")
        if parameter.kind != "pointer" or (parameter.buffer and parameter.buffer.copied):
            table.fail(f"'{name}' is not a user_check pointer, so it takes no role")
        if not isinstance(given, str | dict):
            table.fail(f"'{name}' must be a role, or a table with a role and a size")
        entry = given if isinstance(given, dict) else {"role": given}
        roles[name] = _buffer(table.child(entry, name), parameter, call)
    return roles


def _buffer(table: TomlTable, parameter: Field, call: Signature) -> Buffer | None:
    table.allow("role", "size", "count")
    role = table.choice("role", _ROLES)
    if role in ("identity", "string") and len(table.data) > 1:
        table.fail(f"the role '{role}' takes no size or count")
    if role == "identity":
        return None
    if role == "string":
        if not (width := _CHARACTER_WIDTHS.get(parameter.pointee)):
            table.fail(f"a string is of char or wchar_t, and this points to {parameter.pointee}")
        return Buffer(
            inward=True,
            outward=False,
            element=parameter.pointee,
            size=width,
            count=1,
            terminated=True,
            copied=False,
        )
    if "size" not in table.data and not parameter.pointee_size:
        advice = "" if parameter.pointee in ("", "void") else ", or name its header with -I"
        table.fail(f"the size of {parameter.pointee or 'its target'} is unknown: give one{advice}")
    return Buffer(
        inward=role != "out",
        outward=role != "in",
        element=parameter.pointee,
        size=_extent(table, "size", parameter.pointee_size, call),
        count=_extent(table, "count", 1, call),
        is_list="count" in table.data,
        copied=False,
    )


def _extent(table: TomlTable, key: str, default: int, call: Signature) -> int | str:
    given = table.data.get(key, default)
    if isinstance(given, str):
        numbers = [p.name for p in call.parameters if p.kind in ("int", "uint")]
        if given not in numbers:
            advice = ": write it without quotes" if given.isdigit() else ""
            advice = advice or did_you_mean(given, numbers)
            table.fail(f"'{key}' is '{given}', which is no integer parameter{advice}")
        return given
    if type(given) is not int or not 0 < given <= WORD_MASK:
        table.fail(f"'{key}' must be a positive number, or the name of a parameter")
    return given
