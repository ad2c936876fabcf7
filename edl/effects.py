"""The part of the hints that says what a call does to the enclave's state."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from callfold.edl.layout import Signature
from callfold.tables import Table, did_you_mean

EFFECT_KEYS = ("reads", "writes", "returns", "idempotent", "blocks", "thread_bound")
ANY = "_"
_KEYED = re.compile(r"(.*?) *\[(.*)\]", re.DOTALL)


@dataclass(frozen=True)
class Effects:
    """The pieces of enclave state, named freely, that a call reads and writes."""

    reads: frozenset[str]
    writes: frozenset[str]
    returns: int | None = None  # in a correct program, always
    idempotent: bool = False
    idempotent_result: int | None = None  # it is idempotent only once it has returned this
    blocks: bool = False
    thread_bound: bool = False


def split_piece(piece: str) -> tuple[str, list[str]]:
    """`limits[bridge, table]` as its name, and the parameters that pick a part of it."""
    found = _KEYED.fullmatch(piece)
    return (found[1], [key.strip() for key in found[2].split(",")]) if found else (piece, [])


def parse_effects(table: Table, call: Signature, origins: Mapping[str, Signature]) -> Effects:
    """`origins` has the first creator of each parameter that is a handle."""
    for key in ("reads", "writes"):
        table.get(key, list)  # leaving one out must not pass for "nothing"
        for piece in table.strings(key) if not call.unknown else ():
            _check_keys(table, piece, call, origins)
    condition = (
        table.table("idempotent") if isinstance(table.data.get("idempotent"), dict) else None
    )
    if condition:
        condition.allow("if_result")
    return Effects(
        frozenset(table.strings("reads")),
        frozenset(table.strings("writes")),
        returns=_result(table, "returns", call) if "returns" in table.data else None,
        idempotent=bool(condition) or table.get("idempotent", bool, False),
        idempotent_result=_result(condition, "if_result", call) if condition else None,
        blocks=table.get("blocks", bool, False),
        thread_bound=table.get("thread_bound", bool, False),
    )


def _check_keys(
    table: Table, piece: str, call: Signature, origins: Mapping[str, Signature]
) -> None:
    for key in split_piece(piece)[1]:
        handle, dot, name = key.rpartition(".")
        if dot and handle not in origins:
            advice = did_you_mean(handle, origins)
            table.fail(f"in '{piece}', '{handle}' is no handle that a call creates{advice}")
        owner = origins[handle] if dot else call
        if key != ANY and not owner.unknown and name not in (names := _numbers(owner)):
            advice = did_you_mean(name, names)
            table.fail(f"in '{piece}', '{name}' is no integer or handle of {owner.name}{advice}")


def _numbers(call: Signature) -> list[str]:
    """A pointer's role is not known yet, but one that the bridge copies is never a name."""
    fields = {"return": call.result, **{p.name: p for p in call.parameters}}
    return [
        name
        for name, field in fields.items()
        if field and field.kind in ("int", "uint", "pointer")
        if not (field.buffer and field.buffer.copied)
    ]


def _result(table: Table, key: str, call: Signature) -> int:
    if not call.unknown and not (call.result and call.result.kind in ("int", "uint", "pointer")):
        table.fail(f"'{key}' needs a call that returns an integer")
    return table.get(key, int)
