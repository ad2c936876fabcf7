"""The copy of its interface that a plan carries, so that `callfold run` needs no EDL."""

import hashlib
import json
from collections.abc import Iterator

from callfold.edl import Field, Layout, Signature
from callfold.store.plan_caches import RESULT
from callfold.tables import Table, did_you_mean

Identities = frozenset[tuple[str, str]]


def format_interface(layout: Layout, identities: Identities) -> Iterator[str]:
    data = {"identities": sorted(identities), **json.loads(layout.to_json())}
    # No quote may end the literal string early.
    text = json.dumps(data, separators=(",", ":")).replace("'", r"\u0027")
    yield "# Where each argument lies, from the EDL and the hints. This part is not to be edited."
    yield from ("[layout]", f'checksum = "{_checksum(text)}"', f"json = '{text}'")


def read_interface(table: Table) -> tuple[Layout, Identities]:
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


def ecall(table: Table, name: str, layout: Layout) -> Signature:
    return _find(table, name, layout.ecalls, "ECall")


def ocall(table: Table, name: str, layout: Layout) -> Signature:
    return _find(table, name, layout.ocalls, "OCall")


def _find(table: Table, name: str, calls: tuple[Signature, ...], kind: str) -> Signature:
    by_name = {call.name: call for call in calls}
    if name not in by_name:
        table.fail(f"the interface has no {kind} '{name}'{did_you_mean(name, by_name)}")
    return by_name[name]


def is_number(value: Field | None) -> bool:
    """Whether it is an integer, or a pointer that is passed as it is."""
    return bool(value and not value.buffer and value.kind in ("int", "uint", "pointer"))


def named_field(call: Signature, name: str) -> Field | None:
    return call.result if name == RESULT else call.parameter(name)
