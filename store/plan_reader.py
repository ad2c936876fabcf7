"""Reads a plan that may have been edited, and checks it against an interface."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from callfold.edl import Layout, Signature
from callfold.store.plan import (
    BASES,
    PLAN_VERSION,
    POLICIES,
    Bundle,
    Defer,
    Guess,
    Memo,
    Origin,
    Patching,
    Plan,
    Prefetch,
    R,
    Rewrite,
    Spare,
    Switchless,
)
from callfold.store.plan_cache_reader import PrefetchReader, read_invalidators, read_origin, word
from callfold.store.plan_interface import ecall, is_number, ocall, read_interface
from callfold.store.plan_step_reader import StepReader
from callfold.tables import Table

_COMMON = ("id", "kind", "enabled", "basis", "function", "file", "line", "assumes")
_SAVINGS = ("transitions_saved", "transitions_saved_by_preload")
_MAX_ENTRIES, _MAX_QUEUE, _MAX_DEADLINE_US = 1 << 24, 4096, 60_000_000
Common = dict[str, Any]
Kinds = dict[str, tuple[Callable[[Table, Layout, Common], Rewrite], list[str]]]


def read_plan(path: Path, layouts: Sequence[Layout] | None = None) -> Plan:
    """Read a plan that was made for one of `layouts`, or else for the one that it carries."""
    root = Table.read(path)
    if (version := root.get("version", int, PLAN_VERSION)) != PLAN_VERSION:
        advice = ": upgrade callfold" * (version > PLAN_VERSION)
        root.fail(f"it has format {version}, and this callfold reads format {PLAN_VERSION}{advice}")
    root.allow("version", "interface", "enclaves", "suggestion", "patch", "layout")
    root.get("version", int)
    interface = root.get("interface", str)
    own, identities = (
        read_interface(root.table("layout")) if "layout" in root.data else (None, None)
    )
    if layouts is None:
        if own is None:
            root.fail("it has no [layout]: write it again with `callfold suggest`")
        layouts = [own]
    layout = next((layout for layout in layouts if layout.digest == interface), None)
    if layout is None or (own and own.digest != interface):
        root.fail("it was made for another interface: run `callfold suggest` on this trace")
    layout = own or layout
    suggestions: dict[int, Rewrite] = {}
    for table in root.tables("suggestion"):
        suggestion = _suggestion(table, layout)
        if suggestions.setdefault(suggestion.id, suggestion) is not suggestion:
            table.fail(f"another suggestion has id {suggestion.id}")
    if identities is None:  # whoever wrote such a plan vouches for the calls that it names
        named = {layout.by_name[call] for s in suggestions.values() for call in s.calls}
        identities = frozenset(
            (c.name, p.name) for c in named for p in c.parameters if p.is_unchecked
        )
    plan = Plan(
        interface, tuple(suggestions.values()), layout, identities, root.strings("enclaves")
    )
    plan = replace(plan, patching=_patching(root.table("patch"), layout, set(suggestions)))
    _check_overlaps(root, plan)
    return plan


def _patching(table: Table, layout: Layout, ids: set[int]) -> Patching:
    def rewrites(key: str, kind: type[R]) -> Iterator[R]:
        for entry in table.tables(key):
            rewrite = _rewrite(entry, layout, entry.choice("kind", [kind.kind], kind.kind))
            assert isinstance(rewrite, kind)
            if rewrite.id in ids:
                entry.fail(f"another suggestion has id {rewrite.id}")
            ids.add(rewrite.id)
            yield rewrite

    table.allow("transitions", "loop", "getters", "undo", "sources", "spare", "guess", "origin")
    getters, undo, sources = map(table.table, ("getters", "undo", "sources"))
    return Patching(
        table.get("transitions", int, 0),
        tuple(rewrites("loop", Bundle)),
        {n: read_invalidators(getters, n, ecall(getters, n, layout), layout) for n in getters.data},
        {
            ecall(undo, n, layout).name: ecall(undo, undo.get(n, str), layout).name
            for n in undo.data
        },
        {name: sources.get(name, str) for name in sources.data},
        tuple(_spare(entry, layout) for entry in table.tables("spare")),
        tuple(rewrites("guess", Guess)),
        tuple(rewrites("origin", Origin)),
    )


def _spare(table: Table, layout: Layout) -> Spare:
    table.allow("after", "call", "bundles")
    after, call = (ecall(table, table.get(key, str), layout).name for key in ("after", "call"))
    bundles = table.get("bundles", list)
    if not bundles or any(type(number) is not int for number in bundles):
        table.fail("'bundles' must be a list of suggestions' ids")
    return Spare(after, call, tuple(bundles))


def _check_overlaps(root: Table, plan: Plan) -> None:
    deferred = [call for defer in plan.defers for call in defer.calls]
    claims = {
        "memoized": [memo.call for memo in plan.memos],
        "deferred": deferred,
        "the trigger of a prefetch": [prefetch.after for prefetch in plan.prefetches],
        "given an origin": [c for o in plan.patching.origins for c in (o.creator, *o.others)],
    }
    for claim, calls in claims.items():
        for call, n in Counter(calls).items():
            if n > 1:
                root.fail(f"{call} is {claim} twice")
    writers = {*deferred, *(memo.call for memo in plan.memos if memo.idempotent)}
    prefetches = *plan.prefetches, *plan.patching.guesses
    for getter in (getter for prefetch in prefetches for getter in prefetch.getters):
        if getter.call in writers:
            root.fail(f"{getter.call} is deferred or idempotent, so it cannot be a getter")


def _suggestion(table: Table, layout: Layout) -> Rewrite:
    if "kind" not in table.data:  # it may be misspelt
        table.allow(*_COMMON, *_SAVINGS, *(key for _, keys in _KINDS.values() for key in keys))
    return _rewrite(table, layout, table.choice("kind", list(_KINDS)))


def _rewrite(table: Table, layout: Layout, kind: str) -> Rewrite:
    read, keys = (_KINDS | _PATCH_KINDS)[kind]
    table.allow(*_COMMON, *_SAVINGS, *keys)
    common = {
        "id": table.get("id", int),
        "enabled": table.get("enabled", bool, False),
        "basis": table.choice("basis", BASES, "observed"),
        "function": table.get("function", str, None if kind == Bundle.kind else ""),
        "file": table.get("file", str, ""),
        "line": table.get("line", int, 0),
        "assumes": table.strings("assumes"),
        **{key: table.get(key, int, 0) for key in _SAVINGS},
    }
    return read(table, layout, common)


def _bundle(table: Table, layout: Layout, common: Common) -> Bundle:
    pause = table.get("max_pause_us", int, Bundle.max_pause_us)
    steps, reorder = StepReader(layout).read(table, "steps", {}), table.get("reorder", bool, False)
    return Bundle(**common, steps=steps, max_pause_us=pause, reorder=reorder)


def _memo(table: Table, layout: Layout, common: Common) -> Memo:
    call = ecall(table, table.get("call", str), layout)
    _check_flat(table, call)
    return Memo(
        **common,
        call=call.name,
        entries=_within(table, "entries", 1, _MAX_ENTRIES),
        policy=table.choice("policy", POLICIES, Memo.policy),
        invalidated_by=read_invalidators(table, "invalidated_by", call, layout),
        idempotent=table.get("idempotent", bool, False),
        only_result=_result(table, "only_result", call) if "only_result" in table.data else None,
    )


def _prefetch(table: Table, layout: Layout, common: Common) -> Prefetch:
    entries = _within(table, "entries", 1, _MAX_ENTRIES, Prefetch.entries)
    return Prefetch(**common, **PrefetchReader(table, layout).read(), entries=entries)


def _guess(table: Table, layout: Layout, common: Common) -> Guess:
    watched = [ecall(table, name, layout) for name in table.strings("watch")]
    if not watched:
        table.fail("'watch' needs at least one call")
    guess = Guess(
        **common,
        **PrefetchReader(table, layout, watched).read(),
        entries=_within(table, "entries", 1, _MAX_ENTRIES, Guess.entries),
        watch=tuple(call.name for call in watched),
    )
    if len(guess.parameters) != 1:
        table.fail('its getters must take "latest PARAMETER" of just one parameter')
    return guess


def _origin(table: Table, layout: Layout, common: Common) -> Origin:
    return Origin(**common, **read_origin(table, layout))


def _defer(table: Table, layout: Layout, common: Common) -> Defer:
    results, ignored = {}, set()
    for entry in table.tables("calls"):
        entry.allow("call", "result", "ignored")
        call = ecall(entry, entry.get("call", str), layout)
        _check_flat(entry, call)
        for parameter in call.parameters:
            if parameter.buffer and parameter.buffer.outward:
                entry.fail(f"{call.name} cannot wait: '{parameter.name}' is an output")
        has_result = call.result or "result" in entry.data
        results[call.name] = _result(entry, "result", call) if has_result else None
        if entry.get("ignored", bool, False):
            ignored.add(call.name)
    if not results:
        table.fail("'calls' needs at least one call")
    return Defer(
        **common,
        results=results,
        ignored=frozenset(ignored),
        capacity=_within(table, "capacity", 1, _MAX_QUEUE, Defer.capacity),
        deadline_us=_within(table, "deadline_us", 0, _MAX_DEADLINE_US, Defer.deadline_us),
    )


def _switchless(table: Table, layout: Layout, common: Common) -> Switchless:
    return Switchless(
        **common,
        ecalls=tuple(ecall(table, name, layout).name for name in table.strings("ecalls")),
        ocalls=tuple(ocall(table, name, layout).name for name in table.strings("ocalls")),
    )


_KINDS: Kinds = {
    Switchless.kind: (_switchless, ["ecalls", "ocalls"]),
    Defer.kind: (_defer, ["calls", "capacity", "deadline_us"]),
    Prefetch.kind: (
        _prefetch,
        ["after", "entries", "fetch", "for_each", "count", "do", "invalidated_by"],
    ),
    Memo.kind: (
        _memo,
        ["call", "entries", "policy", "invalidated_by", "idempotent", "only_result"],
    ),
    Bundle.kind: (_bundle, ["steps", "max_pause_us", "reorder"]),
}
_PATCH_KINDS: Kinds = {
    Guess.kind: (_guess, ["after", "entries", "fetch", "watch", "invalidated_by"]),
    Origin.kind: (_origin, ["creator", "others", "ends", "narrows"]),
}


def _check_flat(table: Table, call: Signature) -> None:
    if call.unknown:
        table.fail(f"the arguments of {call.name} are not known: {call.unknown}")
    for parameter in call.parameters:
        if parameter.buffer and parameter.buffer.deep:
            table.fail(f"'{parameter.name}' of {call.name} holds pointers, which cannot be kept")


def _result(table: Table, key: str, call: Signature) -> int:
    if not is_number(call.result):
        table.fail(f"{call.name} does not return an integer")
    return word(table, table.get(key, int))


def _within(table: Table, key: str, least: int, most: int, default: int | None = None) -> int:
    value = table.get(key, int, default)
    if not least <= value <= most:
        table.fail(f"'{key}' must be from {least} to {most}")
    return value
