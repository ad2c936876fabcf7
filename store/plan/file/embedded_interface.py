"""Handles the copy of the interface in a plan's `[layout]`, and looks up names in an interface.

A plan holds this copy so that `callfold run` needs no EDL.
"""

import hashlib
import json
from collections.abc import Iterator

from callfold.edl import Field, Layout, Signature
from callfold.store.plan.caches import RESULT
from callfold.tables import TomlTable, did_you_mean

# Each pair is an ECall and one of its `user_check` pointers that only names an object.
Identities = frozenset[tuple[str, str]]


def format_interface(layout: Layout, identities: Identities) -> Iterator[str]:
    data = {"identities": sorted(identities), **json.loads(layout.to_json())}
    # Single quotes are escaped, since one would end TOML's literal string early.
    text = json.dumps(data, separators=(",", ":")).replace("'", r"\u0027")
    yield "# Where each argument lies, from the EDL and the hints. This part is not to be edited."
    yield from ("[layout]", f'checksum = "{_checksum(text)}"', f"json = '{text}'")


def read_interface(table: TomlTable) -> tuple[Layout, Identities]:
    table.allow("checksum", "json")
    text = table.get("json", str)
    try:
        if table.get("checksum", str) == _checksum(text):
            return Layout.from_json(text), frozenset(map(tuple, json.loads(text)["identities"]))
    except (ValueError, TypeError, KeyError):
        pass
    return table.fail("it was changed: write the plan again with `callfold suggest`")


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def ecall(table: TomlTable, name: str, layout: Layout) -> Signature:
    """Looks up an ECall by name. If there is none, the error points at `table`."""
    return _find(table, name, layout.ecalls, "ECall")


def ocall(table: TomlTable, name: str, layout: Layout) -> Signature:
    return _find(table, name, layout.ocalls, "OCall")


def _find(table: TomlTable, name: str, calls: tuple[Signature, ...], kind: str) -> Signature:
    by_name = {call.name: call for call in calls}
    if name not in by_name:
        table.fail(f"the interface has no {kind} '{name}'{did_you_mean(name, by_name)}")
    return by_name[name]


def is_number(value: Field | None) -> bool:
    """Whether the field is an integer, or a pointer that is passed by value with no buffer."""
    return bool(value and not value.buffer and value.kind in ("int", "uint", "pointer"))


def named_field(call: Signature, name: str) -> Field | None:
    """Returns the parameter of that name, or the call's result if the name is RESULT."""
    return call.result if name == RESULT else call.parameter(name)
