"""Work out each call's marshalling struct, as a C compiler would lay it out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from callfold.edl.layout import MAX_STRUCT_BYTES, Buffer, Field, Layout, Signature
from callfold.edl.model import Function, Interface, Parameter
from callfold.edl.sizes import Shape, shapes_of


def lay_out(interface: Interface, include_dirs: Sequence[Path] = ()) -> Layout:
    """The layout of every call. The EDL's headers are sought beside it and in `include_dirs`."""
    functions = interface.ecalls + interface.ocalls
    types = [ctype for function in functions for ctype in _types_needed(function)]
    types += [p.element_type for f in functions for p in f.parameters if p.is_unchecked]
    shapes = shapes_of(types, interface, include_dirs)
    return Layout(
        tuple(_signature(function, interface, shapes) for function in interface.ecalls),
        tuple(_signature(function, interface, shapes) for function in interface.ocalls),
    )


def _types_needed(function: Function) -> list[str]:
    elements = [p.element_type for p in function.parameters if p.is_copied and p.size is None]
    constants = [_sized_as(name) for name in function.constants]
    return [ctype for ctype, _ in function.members] + elements + constants


def _sized_as(constant: str) -> str:
    """A type whose size is the value of a constant."""
    return f"__typeof__(char[{constant}])"


def _signature(function: Function, interface: Interface, shapes: Mapping[str, Shape]) -> Signature:
    for ctype in _types_needed(function):
        if ctype not in shapes:
            problem = f"the size of {ctype} is unknown; name its header's folder with -I"
            return Signature(function.name, public=function.public, unknown=problem)

    offsets, end, alignment = {}, 0, 1
    for ctype, member in function.members:
        offsets[member] = _round_up(end, shapes[ctype].alignment)
        end = offsets[member] + shapes[ctype].size
        alignment = max(alignment, shapes[ctype].alignment)
    if end > MAX_STRUCT_BYTES:
        problem = f"its arguments take more than {MAX_STRUCT_BYTES} bytes"
        return Signature(function.name, public=function.public, unknown=problem)

    def field(name: str, ctype: str, offset: int) -> Field:
        return Field(name, ctype, shapes[ctype].kind, offset, shapes[ctype].size)

    def argument(parameter: Parameter) -> Field:
        plain = field(parameter.name, parameter.marshalled_type, offsets[f"ms_{parameter.name}"])
        if not parameter.is_pointer:
            return plain
        element = parameter.element_type
        is_known = element in shapes and element != "void" and parameter.size is None
        size = shapes[element].size if is_known else 0
        if parameter.is_copied:
            return replace(plain, buffer=buffer(parameter), pointee=element, pointee_size=size)
        return replace(plain, pointee=element, pointee_size=size * math.prod(parameter.dimensions))

    def extent(given: int | str) -> int | str:
        return shapes[_sized_as(str(given))].size if given in function.constants else given

    def buffer(parameter: Parameter) -> Buffer:
        size = shapes[parameter.element_type].size if parameter.size is None else parameter.size
        count = math.prod(parameter.dimensions) if parameter.count is None else parameter.count
        return Buffer(
            inward="in" in parameter.flags,
            outward="out" in parameter.flags,
            element=parameter.element_type,
            size=extent(size),
            count=extent(count),
            is_list=parameter.count is not None or bool(parameter.dimensions),
            terminated=parameter.is_string,
            length_offset=offsets.get(f"ms_{parameter.name}_len", 0) if parameter.is_string else 0,
            deep=interface.is_deep(parameter),
        )

    return Signature(
        function.name,
        size=_round_up(end, alignment),
        result=None if function.result.is_void else field("result", str(function.result), 0),
        parameters=tuple(map(argument, function.parameters)),
        errno_offset=offsets.get("ocall_errno"),
        public=function.public,
        switchless=function.switchless,
        allows=None if function.is_ecall else function.allows,
    )


def _round_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment
