"""Works out each call's marshalling struct, as a C compiler would lay it out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from callfold.edl.marshalling.layout import MAX_STRUCT_BYTES, Buffer, Field, Layout, Signature
from callfold.edl.marshalling.type_sizes import SizeAndAlignment, measure_types
from callfold.edl.model import EdlFunction, Interface, Parameter


def lay_out(interface: Interface, include_dirs: Sequence[Path] = ()) -> Layout:
    """Returns the layout of every call. Headers are sought beside the EDL and in `include_dirs`."""
    functions = interface.ecalls + interface.ocalls
    types = [ctype for function in functions for ctype in _types_needed(function)]
    types += [p.element_type for f in functions for p in f.parameters if p.is_unchecked]
    sizes = measure_types(types, interface, include_dirs)
    return Layout(
        tuple(_signature(function, interface, sizes) for function in interface.ecalls),
        tuple(_signature(function, interface, sizes) for function in interface.ocalls),
    )


def _types_needed(function: EdlFunction) -> list[str]:
    """Returns the types whose sizes must be known before `function` can be laid out."""
    elements = [p.element_type for p in function.parameters if p.is_copied and p.size is None]
    constants = [_type_with_size(name) for name in function.constants]
    return [ctype for ctype, _ in function.members] + elements + constants


def _type_with_size(constant: str) -> str:
    """Returns a C type whose size is `constant`, so that measuring the type gives the value."""
    return f"__typeof__(char[{constant}])"


def _signature(
    function: EdlFunction, interface: Interface, sizes: Mapping[str, SizeAndAlignment]
) -> Signature:
    for ctype in _types_needed(function):
        if ctype not in sizes:
            problem = f"the size of {ctype} is unknown; name its header's folder with -I"
            return Signature(function.name, public=function.public, unknown=problem)

    offsets, end, alignment = {}, 0, 1
    for ctype, member in function.members:
        offsets[member] = _round_up(end, sizes[ctype].alignment)
        end = offsets[member] + sizes[ctype].size
        alignment = max(alignment, sizes[ctype].alignment)
    if end > MAX_STRUCT_BYTES:
        problem = f"its arguments take more than {MAX_STRUCT_BYTES} bytes"
        return Signature(function.name, public=function.public, unknown=problem)

    def field(name: str, ctype: str, offset: int) -> Field:
        return Field(name, ctype, sizes[ctype].kind, offset, sizes[ctype].size)

    def argument(parameter: Parameter) -> Field:
        field_only = field(
            parameter.name, parameter.marshalled_type, offsets[f"ms_{parameter.name}"]
        )
        if not parameter.is_pointer:
            return field_only
        element = parameter.element_type
        is_known = element in sizes and element != "void" and parameter.size is None
        size = sizes[element].size if is_known else 0
        if parameter.is_copied:
            return replace(field_only, buffer=buffer(parameter), pointee=element, pointee_size=size)
        return replace(
            field_only, pointee=element, pointee_size=size * math.prod(parameter.dimensions)
        )

    def extent(given: int | str) -> int | str:
        return sizes[_type_with_size(str(given))].size if given in function.constants else given

    def buffer(parameter: Parameter) -> Buffer:
        size = sizes[parameter.element_type].size if parameter.size is None else parameter.size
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
