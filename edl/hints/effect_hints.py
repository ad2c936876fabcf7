"""Parses the hints that say what a call does to the enclave's state.

The user divides that state into named *pieces*, such as `rules`. A piece may have *keys*, as in
`limits[bridge, table]`: the call then touches only the part that those arguments select.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from callfold.edl.marshalling.layout import Signature
from callfold.tables import TomlTable, did_you_mean

EFFECT_KEYS = ("reads", "writes", "idempotent", "blocks", "thread_bound")
ANY = "_"  # the key that matches every value
_KEYED = re.compile(r"(.*?) *\[(.*)\]", re.DOTALL)


@dataclass(frozen=True)
class Effects:
    """The pieces of enclave state that a call reads and writes, and how the call behaves."""

    reads: frozenset[str]
    writes: frozenset[str]
    returns: int | None = None  # the result that the call always gives in a correct program
    idempotent: bool = False
    idempotent_result: int | None = None  # if set, only a call with this result is idempotent
    blocks: bool = False
    thread_bound: bool = False


def split_piece(piece: str) -> tuple[str, list[str]]:
    """Splits a piece into its name and keys: `limits[a, b]` gives ("limits", ["a", "b"])."""
    found = _KEYED.fullmatch(piece)
    return (found[1], [key.strip() for key in found[2].split(",")]) if found else (piece, [])


def declares_result(table: TomlTable) -> bool:
    """Returns whether the table has `returns = N`, as opposed to a boolean or no `returns`."""
    return not isinstance(table.data.get("returns", False), bool)


def parse_effects(table: TomlTable, call: Signature, creators: Mapping[str, Signature]) -> Effects:
    """Parses the effects in a `[calls.NAME]` table.

    `creators` maps each handle parameter of `call` to the first call in that handle's `create`
    list. A key such as `rule.table` names a parameter of that creator.
    """
    for key in ("reads", "writes"):
        # Both keys are required, so that a forgotten one is not taken to mean "nothing".
        table.get(key, list)
        if not call.unknown:
            for piece in table.strings(key):
                _check_keys(table, piece, call, creators)
    condition = None
    if isinstance(table.data.get("idempotent"), dict):
        condition = table.table("idempotent")
        condition.allow("if_result")
    return Effects(
        frozenset(table.strings("reads")),
        frozenset(table.strings("writes")),
        returns=_result(table, "returns", call) if declares_result(table) else None,
        idempotent=bool(condition) or table.get("idempotent", bool, False),
        idempotent_result=_result(condition, "if_result", call) if condition else None,
        blocks=table.get("blocks", bool, False),
        thread_bound=table.get("thread_bound", bool, False),
    )


def _check_keys(
    table: TomlTable, piece: str, call: Signature, creators: Mapping[str, Signature]
) -> None:
    for key in split_piece(piece)[1]:
        handle, dot, name = key.rpartition(".")
        if dot and handle not in creators:
            advice = did_you_mean(handle, creators)
            table.fail(f"in '{piece}', '{handle}' is no handle that a call creates{advice}")
        owner = creators[handle] if dot else call
        if key != ANY and not owner.unknown and name not in (names := _possible_keys(owner)):
            advice = did_you_mean(name, names)
            table.fail(f"in '{piece}', '{name}' is no integer or handle of {owner.name}{advice}")


def _possible_keys(call: Signature) -> list[str]:
    """Returns the names that may be a piece's keys: the call's integers and uncopied pointers.

    The pointers' roles are not parsed yet, so any pointer that the bridge does not copy is accepted
    as a possible handle.
    """
    fields = {"return": call.result, **{p.name: p for p in call.parameters}}
    return [
        name
        for name, field in fields.items()
        if field and field.kind in ("int", "uint", "pointer")
        if not (field.buffer and field.buffer.copied)
    ]


def _result(table: TomlTable, key: str, call: Signature) -> int:
    if not call.unknown and not (call.result and call.result.kind in ("int", "uint", "pointer")):
        table.fail(f"'{key}' needs a call that returns an integer")
    return table.get(key, int)
