"""A first draft of the hints. Whatever is a guess stands commented out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from callfold.edl.effects import Effects
from callfold.edl.hints import held_type
from callfold.edl.layout import Field, Layout, Signature

_CREATES = re.compile(r"create|new|open|alloc|clone|dup|make", re.IGNORECASE)
_DESTROYS = re.compile(r"destroy|free|close|delete|release|unref", re.IGNORECASE)
_LENGTH = re.compile(r"len|length|size|sz|bytes", re.IGNORECASE)
_COUNT = re.compile(r"^n$|^n_|^num|count|capacity", re.IGNORECASE)
_OUTPUT = re.compile(r"(^|_)(out|output|result|ret|dst|dest)($|_)", re.IGNORECASE)
_PLAIN = re.compile(
    r"(unsigned ?)?(char|short|int|long)?( long| int)?\*?|u?int\d+_t\*?|wchar_t\*?|s?size_t|"
    r"void\*|bool|sgx_status_t|enum \w+"
)
_INTRODUCTION = """\
# A draft of hints. Each commented-out setting is a guess from names and types: check it against
# the source, correct it, and remove its '#'. The sizes that are numbers come from the headers.
#
# The role of a user_check pointer:
#   identity   it only names something; the caller's memory is not touched through it
#   in         the call reads size * count bytes
#   out        the call writes all of them, and reads none
#   inout      anything else that stays within them
#   string     the call reads it up to its terminator
#
# To declare what a call depends on and changes, name the pieces of the enclave's state freely:
#   [calls.NAME]
#   reads = ["table"]
#   writes = []
"""


@dataclass(frozen=True)
class Findings:
    """What the enclave's source showed, by ECall."""

    effects: dict[str, Effects] = field(default_factory=dict)
    # By parameter: a role, or "kept" for a pointer that is stored and otherwise an identity.
    roles: dict[str, dict[str, str]] = field(default_factory=dict)


def draft_hints(layout: Layout, findings: Findings | None = None) -> str:
    found = findings or Findings()
    handles = _handle_types(layout)
    blocks = [_handle(layout, ctype, name) for ctype, name in handles.items()]
    for call in layout.ecalls + layout.ocalls:
        if effects := found.effects.get(call.name):
            blocks.append([f"[calls.{call.name}]", *_effects(effects)])
        blocks.append(list(_pointers(call, handles, found.roles.get(call.name, {}))))
    return "\n".join([_INTRODUCTION, *("\n".join(lines) + "\n" for lines in blocks if lines)])


def _handle_types(layout: Layout) -> dict[str, str]:
    """The types that ECalls both return and take, each with a name for its table."""
    taken = {held_type(p) for call in layout.ecalls for p in call.parameters}
    names: dict[str, str] = {}
    for result in (call.result for call in layout.ecalls):
        if result and result.kind in ("int", "uint", "pointer") and result.size >= 4:
            ctype = held_type(result)
            if ctype in taken and ctype not in names and not _PLAIN.fullmatch(ctype):
                name = ctype.split()[-1].rstrip("*").removesuffix("_t")
                names[ctype] = f"{name}_{len(names)}" if name in names.values() else name
    return names


def _handle(layout: Layout, ctype: str, name: str) -> list[str]:
    givers = [c.name for c in layout.ecalls if c.result and held_type(c.result) == ctype]
    takers = [c.name for c in layout.ecalls if ctype in map(held_type, c.parameters)]
    return [
        f"# [handles.{name}]",
        f'# type = "{ctype}"',
        f"# create = {_list(list(filter(_CREATES.search, givers)) or givers)}",
        f"# destroy = {_list(list(filter(_DESTROYS.search, takers)))}",
    ]


def _effects(effects: Effects) -> Iterator[str]:
    yield f"reads = {_list(sorted(effects.reads))}"
    yield f"writes = {_list(sorted(effects.writes))}"
    if effects.returns is not None:
        yield f"returns = {effects.returns}"
    yield from (f"{flag} = true" for flag in ("blocks", "thread_bound") if getattr(effects, flag))


def _pointers(call: Signature, handles: dict[str, str], roles: dict[str, str]) -> Iterator[str]:
    if call.unknown:
        yield f"# {call.name} is left out: {call.unknown}"
    pointers = [parameter for parameter in call.parameters if parameter.is_unchecked]
    if pointers:
        yield f"[calls.{call.name}.pointers]"
    for pointer in pointers:
        is_text = pointer.pointee in ("char", "wchar_t")
        extent = _extent(pointer, call)
        seen = roles.get(pointer.name)
        if seen == "identity":
            yield f'{pointer.name} = "identity"  # {pointer.type}'
        elif seen == "kept":
            yield f'# {pointer.name} = "identity"  # {pointer.type}; the enclave keeps it'
        elif not extent and is_text:
            yield f'# {pointer.name} = "string"  # {pointer.type}; if it is only read'
        elif not extent or held_type(pointer) in handles:
            yield f'# {pointer.name} = "identity"  # {pointer.type}'
        else:
            role = "out" if _OUTPUT.search(pointer.name) else "inout"
            role = seen or ("in" if pointer.type.startswith("const ") else role)
            yield f'# {pointer.name} = {{ role = "{role}", {extent} }}  # {pointer.type}'


def _extent(pointer: Field, call: Signature) -> str:
    """A length usually follows its pointer."""
    following = call.parameters[call.parameters.index(pointer) + 1 :][:1]
    for name in (each.name for each in following if each.kind in ("int", "uint")):
        if _LENGTH.search(name) or (_COUNT.search(name) and pointer.pointee == "void"):
            return f'size = "{name}"'
        if _COUNT.search(name) and pointer.pointee_size:
            return f'size = {pointer.pointee_size}, count = "{name}"'
    is_sized = pointer.pointee_size and pointer.pointee not in ("char", "wchar_t")
    return f"size = {pointer.pointee_size}" if is_sized else ""


def _list(names: list[str]) -> str:
    return "[" + ", ".join(f'"{name}"' for name in names) + "]"
