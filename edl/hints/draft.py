"""Writes a first draft of a hints file, for `callfold edl --draft-hints`.

What the enclave's source proves is written as a setting. What is only guessed from names and types
is commented out, for the user to check.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from callfold.edl.hints.effect_hints import Effects
from callfold.edl.hints.hints import held_type, is_builtin
from callfold.edl.marshalling.layout import Field, Layout, Signature

_CREATES = re.compile(r"create|new|open|alloc|clone|dup|make", re.IGNORECASE)
_DESTROYS = re.compile(r"destroy|free|close|delete|release|unref", re.IGNORECASE)
_LENGTH = re.compile(r"len|length|size|sz|bytes", re.IGNORECASE)
_COUNT = re.compile(r"^n$|^n_|^num|count|capacity", re.IGNORECASE)
_OUTPUT = re.compile(r"(^|_)(out|output|result|ret|dst|dest)($|_)", re.IGNORECASE)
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
class SourceFindings:
    """What the analysis of the enclave's source found. Each field is keyed by an ECall's name."""

    effects: dict[str, Effects] = field(default_factory=dict)
    # The role of each pointer parameter. "kept" is like "identity", except that the enclave stores
    # the pointer.
    roles: dict[str, dict[str, str]] = field(default_factory=dict)
    # Why the call could not be proved harmless; "" if it was proved.
    harm: dict[str, str] = field(default_factory=dict)
    returning: frozenset[str] = frozenset()  # the calls that were proved to return


def draft_hints(layout: Layout, findings: SourceFindings | None = None) -> str:
    found = findings or SourceFindings()
    handles = _handle_types(layout)
    blocks = [_handle_lines(layout, ctype, name) for ctype, name in handles.items()]
    for call in layout.ecalls + layout.ocalls:
        if effects := found.effects.get(call.name):
            blocks.append(
                [f"[calls.{call.name}]", *_effect_lines(effects), *_safety_lines(call, found)]
            )
        blocks.append(list(_pointer_lines(call, handles, found.roles.get(call.name, {}))))
    return "\n".join([_INTRODUCTION, *("\n".join(lines) + "\n" for lines in blocks if lines)])


def _handle_types(layout: Layout) -> dict[str, str]:
    """Guesses which types are handles: the named types that ECalls both return and take.

    Each type is mapped to a name for its `[handles.NAME]` table, such as `rule_t` to `rule`.
    """
    taken = {held_type(p) for call in layout.ecalls for p in call.parameters}
    names: dict[str, str] = {}
    for result in (call.result for call in layout.ecalls):
        if result and result.kind in ("int", "uint", "pointer") and result.size >= 4:
            ctype = held_type(result)
            if ctype in taken and ctype not in names and not is_builtin(ctype):
                name = ctype.split()[-1].rstrip("*").removesuffix("_t")
                names[ctype] = f"{name}_{len(names)}" if name in names.values() else name
    return names


def _handle_lines(layout: Layout, ctype: str, name: str) -> list[str]:
    returned_by = [c.name for c in layout.ecalls if c.result and held_type(c.result) == ctype]
    taken_by = [c.name for c in layout.ecalls if ctype in map(held_type, c.parameters)]
    return [
        f"# [handles.{name}]",
        f'# type = "{ctype}"',
        f"# create = {_toml_list(list(filter(_CREATES.search, returned_by)) or returned_by)}",
        f"# destroy = {_toml_list(list(filter(_DESTROYS.search, taken_by)))}",
    ]


def _effect_lines(effects: Effects) -> Iterator[str]:
    yield f"reads = {_toml_list(sorted(effects.reads))}"
    yield f"writes = {_toml_list(sorted(effects.writes))}"
    yield from (f"{flag} = true" for flag in ("blocks", "thread_bound") if getattr(effects, flag))


def _safety_lines(call: Signature, found: SourceFindings) -> Iterator[str]:
    """Yields the `returns` and `harmless` settings of a call.

    Both settings also promise that the bridge does not fail, which the source cannot show. A bridge
    that copies buffers may run out of heap, so such a call's settings are commented out.
    """
    copies = any(p.buffer and p.buffer.copied for p in call.parameters)
    bridge_doubt = "if the heap always has space for its buffers" if copies else ""
    result, harm = found.effects[call.name].returns, found.harm[call.name]
    if harm or result is not None:
        setting = f"returns = {'true' if result is None else result}"
        yield _setting_line(setting, bridge_doubt if call.name in found.returning else "not shown")
    yield _setting_line("harmless = true", f"not shown: {harm}" if harm else bridge_doubt)


def _setting_line(setting: str, doubt: str) -> str:
    """Returns `setting` as it is, or commented out with the reason if there is a `doubt`."""
    return f"# {setting}  # {' '.join(doubt.split())}" if doubt else setting


def _pointer_lines(
    call: Signature, handles: dict[str, str], roles: dict[str, str]
) -> Iterator[str]:
    if call.unknown:
        yield f"# {call.name} is left out: {call.unknown}"
    pointers = [parameter for parameter in call.parameters if parameter.is_unchecked]
    if pointers:
        yield f"[calls.{call.name}.pointers]"
    for pointer in pointers:
        is_text = pointer.pointee in ("char", "wchar_t")
        guessed = _guess_extent(pointer, call).items()
        extent = ", ".join(f"{key} = {json.dumps(value)}" for key, value in guessed)
        derived_role = roles.get(pointer.name)
        if derived_role == "identity":
            yield f'{pointer.name} = "identity"  # {pointer.type}'
        elif derived_role == "kept":
            yield f'# {pointer.name} = "identity"  # {pointer.type}; the enclave keeps it'
        elif not extent and is_text:
            yield f'# {pointer.name} = "string"  # {pointer.type}; if it is only read'
        elif not extent or held_type(pointer) in handles:
            yield f'# {pointer.name} = "identity"  # {pointer.type}'
        else:
            role = derived_role or _guess_role(pointer)
            yield f'# {pointer.name} = {{ role = "{role}", {extent} }}  # {pointer.type}'


def _guess_role(pointer: Field) -> str:
    if pointer.type.startswith("const "):
        return "in"
    return "out" if _OUTPUT.search(pointer.name) else "inout"


def guess_input_role(pointer: Field, call: Signature) -> str | dict[str, int | str] | None:
    """Guesses the role of a pointer that is only read. Returns None if it finds no size."""
    if extent := _guess_extent(pointer, call):
        return {"role": "in", **extent}
    return "string" if pointer.pointee in ("char", "wchar_t") else None


def _guess_extent(pointer: Field, call: Signature) -> dict[str, int | str]:
    """Guesses the `size` and `count` settings of a pointer, or returns none.

    A length usually follows its pointer, so the name of the next parameter is tried first.
    """
    following = call.parameters[call.parameters.index(pointer) + 1 :][:1]
    for name in (each.name for each in following if each.kind in ("int", "uint")):
        if _LENGTH.search(name) or (_COUNT.search(name) and pointer.pointee == "void"):
            return {"size": name}
        if _COUNT.search(name) and pointer.pointee_size:
            return {"size": pointer.pointee_size, "count": name}
    is_sized = pointer.pointee_size and pointer.pointee not in ("char", "wchar_t")
    return {"size": pointer.pointee_size} if is_sized else {}


def _toml_list(names: list[str]) -> str:
    return "[" + ", ".join(f'"{name}"' for name in names) + "]"
