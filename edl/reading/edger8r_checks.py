"""Rejects the declarations that the grammar accepts but edger8r does not."""

from collections.abc import Sequence

from callfold.edl.model import EdlFunction, Interface, Parameter
from callfold.tables import did_you_mean

POINTER_FLAGS = ("in", "out", "user_check", "string", "wstring", "isptr", "isary", "readonly")
CALLING_ATTRIBUTES = ("cdecl", "stdcall", "fastcall", "dllimport")
_MAX_PARAMETERS = 1024


def check_function(function: EdlFunction) -> None:
    if len(function.parameters) > _MAX_PARAMETERS:
        function.place.fail(f"{function.name} has more than {_MAX_PARAMETERS} parameters")
    size_names = _non_pointer_names(function.parameters)
    if not function.is_ecall:
        # An OCall's proxy pastes a size= or count= name into C, so a header's constant works too.
        size_names.update(function.constants)
    seen = set()
    for parameter in function.parameters:
        if parameter.name in seen:
            parameter.place.fail(f"{function.name} has two parameters named '{parameter.name}'")
        seen.add(parameter.name)
        if problem := _type_problem(parameter) or _attribute_problem(parameter):
            parameter.place.fail(f"'{parameter.name}' {problem}")
        _check_sizes(parameter, size_names)


def check_members(members: Sequence[Parameter], keyword: str) -> None:
    size_names = _non_pointer_names(members)
    for member in members:
        _check_member(member, keyword)
        _check_sizes(member, size_names)


def _check_member(member: Parameter, keyword: str) -> None:
    if member.flags - {"user_check"} or (member.flags and not member.is_sized):
        member.place.fail(f"'{member.name}' is a member, and takes only size and count")
    if member.is_sized and (keyword == "union" or not member.is_pointer):
        member.place.fail(f"'{member.name}' is no pointer in a struct: it takes no size or count")
    if member.const or member.type.is_void:
        member.place.fail(f"'{member.name}' cannot be {'const' if member.const else 'void'}")


def check_interface(interface: Interface) -> None:
    """Runs the checks that are possible only once every import has been merged in."""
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
    ecalls = {function.name for function in interface.ecalls}
    for function in interface.ocalls:
        for name in function.allows:
            if name not in ecalls:
                function.place.fail(f"allow({name}) names no ECall{did_you_mean(name, ecalls)}")
    for function in interface.ecalls + interface.ocalls:
        for parameter in function.parameters:
            if problem := _deep_problem(parameter, interface):
                parameter.place.fail(f"'{parameter.name}' is copied deeply, so {problem}")


def _deep_problem(parameter: Parameter, interface: Interface) -> str | None:
    ctype = parameter.type
    if ctype.foreign and interface.deep_members(f"struct {ctype.base}"):
        return f"its type must be written 'struct {ctype.base}'"
    if not interface.deep_members(ctype.base):
        return None
    if not parameter.is_pointer:
        return "it cannot be passed by value"
    if ctype.pointers == 1 and parameter.flags & {"in", "out"} == {"out"}:
        return "it cannot be 'out' without 'in'"
    return None


def _type_problem(parameter: Parameter) -> str | None:
    ctype, flags = parameter.type, parameter.flags
    if ctype.is_void:
        return "cannot be void"
    is_array = parameter.dimensions or "isary" in flags
    # edger8r's own check misses an array of void*, and the code that it generates works.
    if is_array and (ctype.pointers or "isptr" in flags) and str(ctype) != "void*":
        return "is an array of pointers, which an EDL cannot pass"
    if parameter.dimensions and "isary" in flags:
        return "has dimensions, so it cannot be isary"
    if flags & {"isptr", "isary"} and (not ctype.foreign or ctype.pointers):
        return "is marked isptr or isary, which is only for a typedef"
    if not parameter.is_pointer and (flags or parameter.is_sized):
        return "is not a pointer, so it takes no attributes"
    if parameter.const and not ctype.pointers:
        return "is not a pointer, so it cannot be const"
    return None


def _attribute_problem(parameter: Parameter) -> str | None:
    flags, sized, ctype = parameter.flags, parameter.is_sized, str(parameter.type)
    if not parameter.is_pointer:
        return None
    if parameter.is_copied == ("user_check" in flags):
        return "needs either a direction (in, out) or user_check"
    if sized and not parameter.is_copied:
        return "has a size or count, so it needs a direction (in, out)"
    if parameter.is_string and ("in" not in flags or sized):
        return "is a string: it needs 'in', and takes no size or count"
    if "string" in flags and ctype not in ("char*", "unsigned char*"):
        return "is marked string, which is only for char*"
    if "wstring" in flags and ctype != "wchar_t*":
        return "is marked wstring, which is only for wchar_t*"
    if sized and (parameter.dimensions or "isary" in flags):
        return "is an array, so it takes no size or count"
    if ctype == "void*" and parameter.is_copied and parameter.size is None:
        return "points to void, so it needs a size"
    if "readonly" in flags and "isptr" not in flags and not parameter.const:
        return "is marked readonly, which needs isptr"
    if "out" in flags and (parameter.const or "readonly" in flags):
        return "is read-only, so it cannot be 'out'"
    return None


def _non_pointer_names(siblings: Sequence[Parameter]) -> set[str]:
    return {sibling.name for sibling in siblings if not sibling.is_pointer}


def _check_sizes(parameter: Parameter, size_names: set[str]) -> None:
    for name in (parameter.size, parameter.count):
        if isinstance(name, str) and name not in size_names:
            parameter.place.fail(
                f"the size of '{parameter.name}' is given by '{name}', "
                f"but no number has that name{did_you_mean(name, size_names)}"
            )
