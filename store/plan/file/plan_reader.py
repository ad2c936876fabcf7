"""Reads a plan that may have been edited, and checks it against an interface."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from callfold.edl import Layout, Signature
from callfold.store.plan.assumptions import Assumption, parse_assumption
from callfold.store.plan.file.cache_reader import (
    PrefetchReader,
    read_invalidators,
    read_origin,
    signed_word,
)
from callfold.store.plan.file.embedded_interface import ecall, is_number, ocall, read_interface
from callfold.store.plan.file.migration import migrate_format_1
from callfold.store.plan.file.ocall_reader import checked_ocall, read_answer, read_chain, read_post
from callfold.store.plan.file.step_reader import StepReader
from callfold.store.plan.foldable_ocalls import why_not_postable
from callfold.store.plan.plan import (
    ASKING,
    BASES,
    FORMS,
    MAKING,
    PLAN_VERSION,
    POLICIES,
    AnswerAhead,
    Bundle,
    Chain,
    Defer,
    Guess,
    Hazards,
    Memo,
    Origin,
    Patching,
    Plan,
    Post,
    Prefetch,
    R,
    Rewrite,
    SourcePlace,
    Spare,
    Switchless,
)
from callfold.tables import TomlTable

_COMMON_KEYS = ("id", "kind", "enabled", "basis", "function", "file", "line", "assumes")
_ASSUMPTION_KEYS = ("needs", "vouched")
_DIGESTS = ("image_digest", "code_digest")
_SAVINGS = ("transitions_saved", "transitions_saved_by_preload")
_MAX_ENTRIES, _MAX_QUEUE, _MAX_DEADLINE_US = 1 << 24, 4096, 60_000_000
Common = dict[str, Any]  # the keyword arguments that every kind of rewrite takes
# Maps a kind of rewrite to the function that reads it, and to the keys of that kind.
Kinds = dict[str, tuple[Callable[[TomlTable, Layout, Common], Rewrite], list[str]]]


def read_plan(path: Path, layouts: Sequence[Layout] | None = None) -> Plan:
    """Reads a plan, which must have been made for one of `layouts`.

    Without `layouts`, the plan is checked against the copy of the interface that it holds.
    """
    root = TomlTable.read(path)
    version = root.get("version", int, PLAN_VERSION)
    if not 1 <= version <= PLAN_VERSION:
        advice = ": upgrade callfold" if version > PLAN_VERSION else ""
        root.fail(f"it has format {version}, and this callfold reads 1 to {PLAN_VERSION}{advice}")
    root.allow(
        "version",
        "interface",
        "enclaves",
        *_DIGESTS,
        "host_sources",
        "suggestion",
        "patch",
        "layout",
    )
    root.get("version", int)  # The key is required, but a misspelt key is reported first.
    interface = root.get("interface", str)
    embedded, identities = None, None
    if "layout" in root.data:
        embedded, identities = read_interface(root.table("layout"))
    if layouts is None:
        if embedded is None:
            root.fail("it has no [layout]: write it again with `callfold suggest`")
        layouts = [embedded]
    layout = next((layout for layout in layouts if layout.digest == interface), None)
    if layout is None or (embedded and embedded.digest != interface):
        root.fail("it was made for another interface: run `callfold suggest` on this trace")
    layout = embedded or layout
    if version == 1:
        migrate_format_1(root, layout)
    suggestions: dict[int, Rewrite] = {}
    for table in root.tables("suggestion"):
        suggestion = _suggestion(table, layout)
        if suggestions.setdefault(suggestion.id, suggestion) is not suggestion:
            table.fail(f"another suggestion has id {suggestion.id}")
    if identities is None:
        # A plan without [layout] gives no pointer roles. By naming a call, its author vouches that
        # the call's `user_check` pointers only name objects.
        named = {layout.by_name[call] for s in suggestions.values() for call in s.calls}
        identities = frozenset(
            (c.name, p.name) for c in named for p in c.parameters if p.is_unchecked
        )
    plan = Plan(
        interface, tuple(suggestions.values()), layout, identities, root.strings("enclaves")
    )
    plan = replace(plan, patching=_patching(root.table("patch"), layout, set(suggestions)))
    image, code = (root.get(key, str, "") for key in _DIGESTS)
    files = root.table("host_sources")
    host_sources = {name: files.get(name, str) for name in files.data}
    plan = replace(plan, image_digest=image, code_digest=code, host_sources=host_sources)
    _check_overlaps(root, plan)
    return plan


def _patching(table: TomlTable, layout: Layout, ids: set[int]) -> Patching:
    """Reads the `[patch]` table. `ids` holds the ids in use, and gains those of the table."""

    def rewrites(key: str, kind: type[R]) -> Iterator[R]:
        for entry in table.tables(key):
            rewrite = _rewrite(entry, layout, entry.choice("kind", [kind.kind], kind.kind))
            assert isinstance(rewrite, kind)
            if rewrite.id in ids:
                entry.fail(f"another suggestion has id {rewrite.id}")
            ids.add(rewrite.id)
            yield rewrite

    by_name = ("getters", "undo", "sources", "hazards", "analysed")
    table.allow(
        "transitions", "other_enclaves", "source", "loop", "spare", "guess", "origin", *by_name
    )
    getters, undo, sources, hazards, analysed = map(table.table, by_name)
    return Patching(
        transitions=table.get("transitions", int, 0),
        loops=tuple(rewrites("loop", Bundle)),
        getters={
            name: read_invalidators(getters, name, ecall(getters, name, layout), layout)
            for name in getters.data
        },
        undo={
            ecall(undo, name, layout).name: ecall(undo, undo.get(name, str), layout).name
            for name in undo.data
        },
        sources={name: sources.get(name, str) for name in sources.data},
        spares=tuple(_spare(entry, layout) for entry in table.tables("spare")),
        guesses=tuple(rewrites("guess", Guess)),
        origins=tuple(rewrites("origin", Origin)),
        hazards={
            ecall(hazards, name, layout).name: _hazards(hazards.table(name), layout)
            for name in hazards.data
        },
        analysed={name: analysed.get(name, str) for name in analysed.data},
        other_enclaves=table.get("other_enclaves", int, 0),
        source=_source_place(table.table("source")) if "source" in table.data else None,
    )


def _source_place(table: TomlTable) -> SourcePlace:
    table.allow("root", "edl", "include_dirs", "cflags")
    return SourcePlace(
        table.get("root", str),
        table.get("edl", str, ""),
        table.strings("include_dirs"),
        table.strings("cflags"),
    )


def _hazards(table: TomlTable, layout: Layout) -> Hazards:
    keys = ("harm", "failure", "contact")
    table.allow(*keys, "fits_stack", "held")
    harm, failure, contact = (table.get(key, str, "") for key in keys)
    for name in table.strings("held"):
        checked_ocall(table, name, layout, why_not_postable, "be held")
    fits_stack = table.get("fits_stack", bool, False)
    return Hazards(harm, failure, contact, fits_stack, table.strings("held"))


def _ecalls(table: TomlTable, key: str, layout: Layout) -> tuple[str, ...]:
    return tuple(ecall(table, name, layout).name for name in table.strings(key))


def _spare(table: TomlTable, layout: Layout) -> Spare:
    table.allow("after", "call", "bundles")
    after, call = (ecall(table, table.get(key, str), layout).name for key in ("after", "call"))
    bundles = table.get("bundles", list)
    if not bundles or any(type(number) is not int for number in bundles):
        table.fail("'bundles' must be a list of suggestions' ids")
    return Spare(after, call, tuple(bundles))


def _check_overlaps(root: TomlTable, plan: Plan) -> None:
    """Refuses a plan whose suggestions give one call conflicting roles."""
    deferred = [call for defer in plan.defers for call in defer.calls]
    claims = {
        "memoized": [memo.call for memo in plan.memos],
        "deferred": deferred,
        "posted, chained or answered ahead": [c for fold in plan.ocall_folds for c in fold.ocalls],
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


def _suggestion(table: TomlTable, layout: Layout) -> Rewrite:
    if "kind" not in table.data:
        # If the key "kind" is misspelt, report that rather than the missing key.
        own = (key for _, keys in _KINDS.values() for key in keys)
        table.allow(*_COMMON_KEYS, *_ASSUMPTION_KEYS, *_SAVINGS, *own)
    return _rewrite(table, layout, table.choice("kind", list(_KINDS)))


def _rewrite(table: TomlTable, layout: Layout, kind: str) -> Rewrite:
    read, keys = (_KINDS | _PATCH_KINDS)[kind]
    if "reorder" in table.data:
        table.fail(
            "'reorder' is no key of this format: remove it, put each name of `needs` that holds "
            "into `vouched`, and set `enabled = true`"
        )
    table.allow(*_COMMON_KEYS, *_ASSUMPTION_KEYS, *_SAVINGS, *keys)
    common = {
        "id": table.get("id", int),
        "enabled": table.get("enabled", bool, False),
        "basis": table.choice("basis", BASES, "observed"),
        "function": table.get("function", str, None if kind == Bundle.kind else ""),
        "file": table.get("file", str, ""),
        "line": table.get("line", int, 0),
        "assumes": table.strings("assumes"),
        "needs": tuple(_need(entry, layout) for entry in table.tables("needs")),
        "vouched": frozenset(_assumption(table, n, layout).name for n in table.strings("vouched")),
        **{key: table.get(key, int, 0) for key in _SAVINGS},
    }
    return read(table, layout, common)


def _need(table: TomlTable, layout: Layout) -> Assumption:
    table.allow("name", "why", "optional")
    return replace(
        _assumption(table, table.get("name", str), layout),
        why=table.get("why", str, ""),
        is_optional=table.get("optional", bool, False),
    )


def _assumption(table: TomlTable, name: str, layout: Layout) -> Assumption:
    try:
        return parse_assumption(name, layout.by_name)
    except ValueError as error:
        table.fail(str(error))


def _bundle(table: TomlTable, layout: Layout, common: Common) -> Bundle:
    pause = table.get("max_pause_us", int, Bundle.max_pause_us)
    steps, note = StepReader(layout).read(table, "steps", {}), table.get("note", str, "")
    ask, make = (_ecalls(table, key, layout) for key in ("ask", "make"))
    form = table.choice("form", FORMS, ASKING if ask and not make else MAKING)
    return Bundle(
        **common, steps=steps, max_pause_us=pause, form=form, ask=ask, make=make, note=note
    )


def _memo(table: TomlTable, layout: Layout, common: Common) -> Memo:
    call = ecall(table, table.get("call", str), layout)
    _check_flat(table, call)
    return Memo(
        **common,
        call=call.name,
        entries=_read_in_range(table, "entries", 1, _MAX_ENTRIES),
        policy=table.choice("policy", POLICIES, Memo.policy),
        invalidated_by=read_invalidators(table, "invalidated_by", call, layout),
        idempotent=table.get("idempotent", bool, False),
        only_result=_result(table, "only_result", call) if "only_result" in table.data else None,
    )


def _prefetch(table: TomlTable, layout: Layout, common: Common) -> Prefetch:
    entries = _read_in_range(table, "entries", 1, _MAX_ENTRIES, Prefetch.entries)
    return Prefetch(**common, **PrefetchReader(table, layout).read(), entries=entries)


def _guess(table: TomlTable, layout: Layout, common: Common) -> Guess:
    watched = [ecall(table, name, layout) for name in table.strings("watch")]
    if not watched:
        table.fail("'watch' needs at least one call")
    guess = Guess(
        **common,
        **PrefetchReader(table, layout, watched).read(),
        entries=_read_in_range(table, "entries", 1, _MAX_ENTRIES, Guess.entries),
        watch=tuple(call.name for call in watched),
    )
    if len(guess.parameters) != 1:
        table.fail('its getters must take "latest PARAMETER" of just one parameter')
    return guess


def _origin(table: TomlTable, layout: Layout, common: Common) -> Origin:
    return Origin(**common, **read_origin(table, layout))


def _defer(table: TomlTable, layout: Layout, common: Common) -> Defer:
    results, ignored, needs_memory = {}, set(), set()
    for entry in table.tables("calls"):
        entry.allow("call", "result", "ignored", "needs_memory")
        call = ecall(entry, entry.get("call", str), layout)
        _check_flat(entry, call)
        for parameter in call.parameters:
            if parameter.buffer and parameter.buffer.outward:
                entry.fail(f"{call.name} cannot wait: '{parameter.name}' is an output")
        has_result = call.result or "result" in entry.data
        results[call.name] = _result(entry, "result", call) if has_result else None
        if entry.get("ignored", bool, False):
            ignored.add(call.name)
        if entry.get("needs_memory", bool, False):
            needs_memory.add(call.name)
    if not results:
        table.fail("'calls' needs at least one call")
    return Defer(
        **common,
        results=results,
        ignored=frozenset(ignored),
        capacity=_read_in_range(table, "capacity", 1, _MAX_QUEUE, Defer.capacity),
        deadline_us=_read_in_range(table, "deadline_us", 0, _MAX_DEADLINE_US, Defer.deadline_us),
        beside=_ecalls(table, "beside", layout),
        needs_memory=frozenset(needs_memory),
        keep_memory=_ecalls(table, "keep_memory", layout),
    )


def _switchless(table: TomlTable, layout: Layout, common: Common) -> Switchless:
    for name in set(table.strings("only_alone")) - set(table.strings("ocalls")):
        table.fail(f"{name} is in 'only_alone', so it must be in 'ocalls'")
    return Switchless(
        **common,
        ecalls=_ecalls(table, "ecalls", layout),
        ocalls=tuple(ocall(table, name, layout).name for name in table.strings("ocalls")),
        only_alone=frozenset(table.strings("only_alone")),
    )


_KINDS: Kinds = {
    Switchless.kind: (_switchless, ["ecalls", "ocalls", "only_alone"]),
    Post.kind: (read_post, ["calls"]),
    AnswerAhead.kind: (read_answer, ["calls"]),
    Chain.kind: (read_chain, ["call", "result", "if", "ends"]),
    Defer.kind: (_defer, ["calls", "capacity", "deadline_us", "beside", "keep_memory"]),
    Prefetch.kind: (
        _prefetch,
        ["after", "entries", "fetch", "for_each", "count", "do", "invalidated_by"],
    ),
    Memo.kind: (
        _memo,
        ["call", "entries", "policy", "invalidated_by", "idempotent", "only_result"],
    ),
    Bundle.kind: (_bundle, ["steps", "max_pause_us", "form", "ask", "make", "note"]),
}
_PATCH_KINDS: Kinds = {
    Guess.kind: (_guess, ["after", "entries", "fetch", "watch", "invalidated_by"]),
    Origin.kind: (_origin, ["creator", "others", "ends", "narrows"]),
}


def _check_flat(table: TomlTable, call: Signature) -> None:
    """Refuses a call whose arguments the engine cannot copy into a cache or the queue."""
    if call.unknown:
        table.fail(f"the arguments of {call.name} are not known: {call.unknown}")
    for parameter in call.parameters:
        if parameter.buffer and parameter.buffer.deep:
            table.fail(f"'{parameter.name}' of {call.name} holds pointers, which cannot be kept")


def _result(table: TomlTable, key: str, call: Signature) -> int:
    if not is_number(call.result):
        table.fail(f"{call.name} does not return an integer")
    return signed_word(table, table.get(key, int))


def _read_in_range(
    table: TomlTable, key: str, least: int, most: int, default: int | None = None
) -> int:
    value = table.get(key, int, default)
    if not least <= value <= most:
        table.fail(f"'{key}' must be from {least} to {most}")
    return value
