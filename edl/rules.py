"""What the grammar lets through but edger8r refuses."""

from collections.abc import Sequence

from callfold.edl.model import Function, Interface, Parameter
from callfold.tables import did_you_mean

POINTER_FLAGS = ("in", "out", "user_check", "string", "wstring", "isptr", "isary", "readonly")
CALLING_ATTRIBUTES = ("cdecl", "stdcall", "fastcall", "dllimport")


def check_function(function: Function) -> None:
    seen = set()
    for parameter in function.parameters:
        if parameter.name in seen:
            parameter.place.fail(f"{function.name} has two parameters named '{parameter.name}'")
        seen.add(parameter.name)
        if problem := _type_problem(parameter) or _attribute_problem(parameter):
            parameter.place.fail(f"'{parameter.name}' {problem}")
        _check_sizes(parameter, function.parameters)


def check_member(member: Parameter, members: Sequence[Parameter]) -> None:
    if member.flags:
        member.place.fail(f"'{member.name}' is a member, and takes only size and count")
    _check_sizes(member, members)


def check_interface(interface: Interface) -> None:
    """The checks that need every import merged in."""
    names = set()
    for function in interface.ecalls + interface.ocalls:
        if function.name in names:
            function.place.fail(f"'{function.name}' is declared twice")
        names.add(function.name)
    types = set()
    for definition in interface.definitions:
        if definition.name and definition.name in types:
            definition.place.fail(f"'{definition.name}' is defined twice")
        types.add(definition.name)
    ecalls = [function.name for function in interface.ecalls]
    for function in interface.ocalls:
        for name in function.allows:
            if name not in ecalls:
                function.place.fail(f"allow({name}) names no ECall{did_you_mean(name, ecalls)}")


def _type_problem(parameter: Parameter) -> str | None:
    ctype, flags = parameter.type, parameter.flags
    if ctype.is_void:
        return "cannot be void"
    if parameter.dimensions and ctype.pointers:
        return "is an array of pointers, which an EDL cannot pass"
    if flags & {"isptr", "isary"} and (not ctype.foreign or ctype.pointers):
        return "is marked isptr or isary, which is only for a typedef"
    if not parameter.is_pointer and (flags or parameter.size or parameter.count):
        return "is not a pointer, so it takes no attributes"
    if not parameter.is_pointer and parameter.const:
        return "is not a pointer, so it cannot be const"
    return None


def _attribute_problem(parameter: Parameter) -> str | None:
    flags = parameter.flags
    sized = parameter.size is not None or parameter.count is not None
    if not parameter.is_pointer:
        return None
    if parameter.is_copied == ("user_check" in flags):
        return "needs either a direction (in, out) or user_check"
    if sized and not parameter.is_copied:
        return "has a size or count, so it needs a direction (in, out)"
    if parameter.is_string and ("in" not in flags or sized):
        return "is a string: it needs 'in', and takes no size or count"
    if sized and (parameter.dimensions or "isary" in flags):
        return "is an array, so it takes no size or count"
    if str(parameter.type) == "void*" and parameter.is_copied and parameter.size is None:
        return "points to void, so it needs a size"
    if "readonly" in flags and "isptr" not in flags:
        return "is marked readonly, which needs isptr"
    if "out" in flags and (parameter.const or "readonly" in flags):
        return "is read-only, so it cannot be 'out'"
    return None


def _check_sizes(parameter: Parameter, siblings: Sequence[Parameter]) -> None:
    numbers = [sibling.name for sibling in siblings if not sibling.is_pointer]
    for name in (parameter.size, parameter.count):
        if isinstance(name, str) and name not in numbers:
            parameter.place.fail(
                f"the size of '{parameter.name}' is given by '{name}', "
                f"but no number has that name{did_you_mean(name, numbers)}"
            )
