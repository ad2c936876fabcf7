"""Describes a call's buffers in C, for the simulator's sim_marshal.h to copy."""

import math
from collections.abc import Iterator

from callfold.edl import Function, Interface, Parameter


def buffers_of(function: Function, interface: Interface) -> str:
    """The declaration of `_buffers`, inside an ECall's bridge or an OCall's proxy."""
    prefix = "_ms.ms_" if function.is_ecall else ""
    entries = []
    for p in function.parameters:
        if not p.is_copied:
            continue
        size = ""
        if p.is_string:
            size = f"{prefix}{p.name}_len" if function.is_ecall else string_size(p)
        flags = [f"SIM_{flag.upper()}" for flag in ("in", "out") if flag in p.flags]
        flags += ["SIM_STRING"] * p.is_string
        entry = f"{_extents(p, prefix, size)}, .flags = {' | '.join(flags)}"
        if interface.is_deep(p):
            members = interface.deep_members(p.type.base)
            entry += f", .describe = {_describer(p.type.base)}, .n_members = {len(members)}"
        entries.append(f"{{{entry}}}")
    return f"struct sim_buffer _buffers[] = {{{', '.join(entries)}}};"


def describers(interface: Interface) -> Iterator[str]:
    """A function for each struct that is copied deeply."""
    parameters = (p for f in interface.ecalls + interface.ocalls for p in f.parameters)
    for struct in dict.fromkeys(p.type.base for p in parameters if interface.is_deep(p)):
        yield f"\nstatic void {_describer(struct)}(void *_item, struct sim_buffer *_members)\n{{"
        yield f"    {struct} *_s = _item;"
        for index, member in enumerate(interface.deep_members(struct)):
            if member.dimensions:
                member.place.fail("the embedded simulator cannot copy an array deeply: set SGX_SDK")
            rest = f".flags = SIM_IN, .slot = (void **)&_s->{member.name}"
            entry = f"{{{_extents(member, '_s->')}, {rest}}}"
            yield f"    _members[{index}] = (struct sim_buffer){entry};"
        yield "}"


def string_size(p: Parameter) -> str:
    length = f"wcslen({p.name})" if "wstring" in p.flags else f"strlen((const char *){p.name})"
    return f"({p.name} ? ({length} + 1) * sizeof *{p.name} : 0)"


def _describer(struct: str) -> str:
    return f"sim_members_of_{struct.removeprefix('struct ')}"


def _extents(p: Parameter, prefix: str, size: str = "") -> str:
    def extent(given: int | str | None, default: str) -> str:
        if given is None:
            return default
        return f"(size_t){prefix}{given}" if isinstance(given, str) else f"{given}u"

    element = "1" if p.element_type == "void" else f"sizeof({p.element_type})"
    # edger8r asks for whole elements only where it knows the type.
    multiple = "1" if p.type.foreign else element
    return (
        f".original = (void *){prefix}{p.name}, .size = {size or extent(p.size, element)}, "
        f".count = {extent(p.count, str(math.prod(p.dimensions)))}, .element = {multiple}"
    )
