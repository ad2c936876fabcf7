"""Checks an EDL against the symbols and the debug information of a program and its enclave."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import cast

from callfold.edl import Field, Layout, Signature
from callfold.edl.model import ENTRY_ECALL
from callfold.tracer.elf.binary import Binary
from callfold.tracer.interface.bridges import (
    default_on_error,
    ecall_names,
    ocall_bridges,
    ocall_tables,
)
from callfold.tracer.interface.proxies import Proxies, StructMember, read_proxies


def mismatch(layout: Layout, program: str, table: int | None, enclave: str) -> str | None:
    """Returns why `layout` does not describe these files, or None if nothing speaks against it.

    `program` holds the OCall table, at the link-time address `table`. If `table` is None, it is
    enough that the layout fits one of the program's tables.
    """
    if problem := _ecalls_problem(layout, ecall_names(enclave), "enclave"):
        return problem
    tables = _tables_of(program) if table is None else [table]
    problems = [_program_problem(layout, program, address) for address in tables]
    return problems[0] if problems and all(problems) else None


@default_on_error(list[int])
def _tables_of(program: str) -> list[int]:
    return list(ocall_tables(Binary.load(program)))


@default_on_error(lambda: cast("str | None", None))
def _program_problem(layout: Layout, program: str, table: int) -> str | None:
    binary = Binary.load(program)
    if len(binary.read(table, 8)) < 8:
        return None  # the table is filled in at run time
    if (count := binary.pointer_at(table)) != len(layout.ocalls):
        return _count_problem("OCall", len(layout.ocalls), count, "program")
    if problem := _name_problem("OCall", layout.ocalls, ocall_bridges(binary, table), "program"):
        return problem

    stem = ocall_tables(binary).get(table, "")
    proxies = _read_proxies(binary, table, stem)
    if proxies is None:
        return _missing_proxies(layout, binary, stem)
    # edger8r's --use-prefix puts the stem before each proxy's name. Stripping may have hidden it.
    known = [call.name for call in layout.ecalls] + [ENTRY_ECALL]
    names = [
        [name, *(wanted for wanted in known if name.endswith(f"{stem}_{wanted}"))]
        for name in proxies.names
    ]
    problems = (
        _struct_problem(call, proxies.structs.get(call.name, []))
        for call in layout.ecalls + layout.ocalls
        if not call.unknown
    )
    return _ecalls_problem(layout, names, "program") or next(filter(None, problems), None)


def _ecalls_problem(layout: Layout, found: list[list[str]], where: str) -> str | None:
    if problem := _name_problem("ECall", layout.ecalls, found, where):
        return problem
    extra = found[len(layout.ecalls) :]
    is_runtime = len(extra) == 1 and (not extra[0] or ENTRY_ECALL in extra[0])
    if found and len(found) != len(layout.ecalls) and not is_runtime:
        count = len(found)
        if ENTRY_ECALL in found[-1] and ENTRY_ECALL not in layout.by_name:
            count -= 1  # the runtime's own ECall is not one of the user's
        return _count_problem("ECall", len(layout.ecalls), count, where)
    return None


def _name_problem(
    kind: str, calls: Sequence[Signature], found: list[list[str]], where: str
) -> str | None:
    for number, (call, names) in enumerate(zip(calls, found, strict=False)):
        if names and call.name not in names:
            return f"{kind} {number} is {call.name} in the EDL, but {names[0]} in the {where}"
    return None


def _count_problem(kind: str, declared: int, found: int, where: str) -> str:
    noun = kind if declared == 1 else f"{kind}s"
    return f"the EDL has {declared} {noun}, but the {where} has {found}"


def _missing_proxies(layout: Layout, binary: Binary, stem: str) -> str | None:
    """Returns a problem if the program has the generated `_u.c` but none of the EDL's proxies.

    A linker drops unused proxies, so one is enough. Link-time optimisation may inline them all, but
    then it leaves no symbol for their source file either.
    """
    files = (re.sub(r"\W", "_", name) for name in binary.addresses if name.endswith("_u.c"))
    if f"{stem}_u_c" not in files:
        return None
    wanted = [call.name for call in layout.ecalls] + [ENTRY_ECALL]
    if any(prefix + name in binary.addresses for name in wanted for prefix in ("", f"{stem}_")):
        return None
    return "the program has a proxy for none of its ECalls"


def _struct_problem(call: Signature, members: list[StructMember]) -> str | None:
    """Returns how the program's marshalling struct for a call differs from the EDL's, if it
    does."""
    fields = [(f"ms_{field.name}", field) for field in call.parameters]
    fields += [("ms_retval", call.result)] if call.result else []
    lengths = (p for p in call.parameters if p.buffer and p.buffer.length_offset)
    others = [f"ms_{field.name}_len" for field in lengths]
    others += [] if call.errno_offset is None else ["ocall_errno"]

    found = {member.name: member for member in members}
    if differing := found.keys() ^ {*others, *(name for name, _ in fields)}:
        name = min(differing)
        has, lacks = ("program", "EDL") if name in found else ("EDL", "program")
        return f"{call.name} has {_describe_member(name)} in the {has}, but not in the {lacks}"
    for name, field in fields:
        if _differs(field, found[name]):
            member = _describe_member(name)
            return f"{call.name} has {member} of another type or position in the program"
    return None


def _differs(field: Field, member: StructMember) -> bool:
    # A buffer's default size is its pointee's, so with the wrong pointee the tracer could read past
    # the end of the program's buffer.
    sized = field.buffer and field.buffer.copied and field.pointee_size
    return (
        member.offset not in (None, field.offset)
        or member.size not in (None, field.size)
        or member.is_pointer != (field.kind == "pointer")
        or (bool(sized) and member.pointee_size not in (None, field.pointee_size))
    )


def _describe_member(member: str) -> str:
    special = {"ms_retval": "a result", "ocall_errno": "propagate_errno"}
    return special.get(member) or f"a parameter '{member.removeprefix('ms_')}'"


@lru_cache(maxsize=16)
def _read_proxies(binary: Binary, table: int, stem: str) -> Proxies | None:
    return read_proxies(binary.debug_path, table, stem)
