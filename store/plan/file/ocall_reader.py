"""Reads the suggestions that fold OCalls: post, answer and chain."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from callfold.edl import Layout, Signature
from callfold.edl.hints.ocall_hints import parse_expectation, parse_overwritten
from callfold.store.plan.file.embedded_interface import ocall
from callfold.store.plan.foldable_ocalls import (
    why_not_answerable,
    why_not_chain_end,
    why_not_chainable,
    why_not_postable,
)
from callfold.store.plan.plan import AnswerAhead, Chain, Post
from callfold.tables import TomlTable

Obstacle = Callable[[Signature], str]


def checked_ocall(
    table: TomlTable, name: str, layout: Layout, obstacle: Obstacle, role: str
) -> Signature:
    """Looks up an OCall, and refuses it if `obstacle` says why it cannot have that role."""
    signature = ocall(table, name, layout)
    if why := obstacle(signature):
        table.fail(f"{name} cannot {role}: {why}")
    return signature


def _entries(
    table: TomlTable, layout: Layout, obstacle: Obstacle, role: str, *keys: str
) -> Iterator[tuple[TomlTable, Signature]]:
    if not table.tables("calls"):
        table.fail("'calls' needs at least one call")
    for entry in table.tables("calls"):
        entry.allow("call", *keys)
        yield entry, checked_ocall(entry, entry.get("call", str), layout, obstacle, role)


def _only_alone(entries: list[tuple[TomlTable, Signature]]) -> frozenset[str]:
    return frozenset(call.name for entry, call in entries if entry.get("only_alone", bool, False))


def read_post(table: TomlTable, layout: Layout, common: dict[str, Any]) -> Post:
    obstacle = partial(why_not_postable, ignores_result=True)
    entries = list(_entries(table, layout, obstacle, "be posted", "only_alone", "ignored"))
    ignored = frozenset(call.name for entry, call in entries if entry.get("ignored", bool, False))
    for entry, call in entries:
        if call.result and call.name not in ignored:
            entry.fail(f"{call.name} has a result, so it can be posted only with `ignored = true`")
    names = tuple(call.name for _, call in entries)
    return Post(**common, ocalls=names, only_alone=_only_alone(entries), ignored=ignored)


def read_answer(table: TomlTable, layout: Layout, common: dict[str, Any]) -> AnswerAhead:
    keys = ("only_alone", "overwrites")
    entries = list(_entries(table, layout, why_not_answerable, "be answered ahead", *keys))
    return AnswerAhead(
        **common,
        ocalls=tuple(call.name for _, call in entries),
        only_alone=_only_alone(entries),
        overwritten={call.name: parse_overwritten(entry, call) for entry, call in entries},
    )


def read_chain(table: TomlTable, layout: Layout, common: dict[str, Any]) -> Chain:
    call = checked_ocall(table, table.get("call", str), layout, why_not_chainable, "be chained")
    role = "fail in another's place"
    ends = (checked_ocall(table, n, layout, why_not_chain_end, role) for n in table.strings("ends"))
    return Chain(
        **common,
        ocalls=(call.name,),
        expectation=parse_expectation(table, call, "result", "if"),
        ends=tuple(end.name for end in ends),
    )
