"""Generates the C descriptions of a call's buffers, which sim_marshal.h's functions copy."""

import math
from collections.abc import Iterator

from callfold.edl import EdlFunction, Interface, Parameter


def declare_buffers(function: EdlFunction, interface: Interface) -> str:
    """Returns the C declaration of `_buffers`, for an ECall's bridge or an OCall's proxy."""
    prefix = "_ms.ms_" if function.is_ecall else ""
    entries = []
    for p in function.parameters:
        if not p.is_copied:
            continue
        size = ""
        if p.is_string:
            size = f"{prefix}{p.name}_len" if function.is_ecall else string_size(p)
        flags = [f"SIM_{flag.upper()}" for flag in ("in", "out") if flag in p.flags]
        if p.is_string:
            flags.append("SIM_STRING")
        entry = f"{_size_initializers(p, prefix, size)}, .flags = {' | '.join(flags)}"
        if interface.is_deep(p):
            members = interface.deep_members(p.type.base)
            entry += f", .describe = {_describer_name(p.type.base)}, .n_members = {len(members)}"
        entries.append(f"{{{entry}}}")
    return f"struct sim_buffer _buffers[] = {{{', '.join(entries)}}};"


def deep_copy_describers(interface: Interface) -> Iterator[str]:
    """Yields, for each deeply copied struct, a C function that lists the buffers it points to."""
    parameters = (p for f in interface.ecalls + interface.ocalls for p in f.parameters)
    for struct in dict.fromkeys(p.type.base for p in parameters if interface.is_deep(p)):
        name = _describer_name(struct)
        yield f"\nstatic void {name}(void *_item, struct sim_buffer *_members)\n{{"
        yield f"    {struct} *_s = _item;"
        for index, member in enumerate(interface.deep_members(struct)):
            if member.dimensions:
                member.place.fail("the embedded simulator cannot copy an array deeply: set SGX_SDK")
            rest = f".flags = SIM_IN, .slot = (void **)&_s->{member.name}"
            entry = f"{{{_size_initializers(member, '_s->')}, {rest}}}"
            yield f"    _members[{index}] = (struct sim_buffer){entry};"
        yield "}"


def string_size(p: Parameter) -> str:
    length = f"wcslen({p.name})" if "wstring" in p.flags else f"strlen((const char *){p.name})"
    return f"({p.name} ? ({length} + 1) * sizeof *{p.name} : 0)"


def _describer_name(struct: str) -> str:
    return f"sim_members_of_{struct.removeprefix('struct ')}"


def _size_initializers(p: Parameter, prefix: str, size: str = "") -> str:
    """Returns the initializers of a `struct sim_buffer`'s address and sizes.

    `prefix` goes before each parameter's name, as in `_ms.ms_`. `size` overrides the EDL's size.
    """

    def extent(given: int | str | None, default: str) -> str:
        if given is None:
            return default
        return f"(size_t){prefix}{given}" if isinstance(given, str) else f"{given}u"

    element = "1" if p.element_type == "void" else f"sizeof({p.element_type})"
    # edger8r requires the length to be a multiple of the element's size, except for a type from a
    # header.
    multiple = "1" if p.type.foreign else element
    return (
        f".original = (void *){prefix}{p.name}, .size = {size or extent(p.size, element)}, "
        f".count = {extent(p.count, str(math.prod(p.dimensions)))}, .element = {multiple}"
    )
