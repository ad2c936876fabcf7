"""Writes NAME_rules.h: what the gate does with each ECall."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from callfold.edl import Interface
from callfold.store import Defer, Memo, Plan, Prefetch, Rewrite, Switchless
from callfold.store.calls import fits_runtime
from callfold.store.plan import Guess, Origin
from callfold.store.plan_caches import Cache, Narrowing
from callfold.suggest.patch.files import spelled
from callfold.suggest.patch.graphs import bytes_of
from callfold.suggest.patch.nodes import DeclinedError
from callfold.suggest.patch.prefetches import PrefetchWriter, word_name
from callfold.suggest.patch.style import Line
from callfold.suggest.source.library import DISPATCHERS


def check_rule(rewrite: Rewrite, plan: Plan) -> None:
    """Raises DeclinedError for what the gate cannot do, beside the rules of `plan`."""
    assert plan.layout
    if isinstance(rewrite, Origin):
        return
    if isinstance(rewrite, Guess):
        for name, parameter in _watched(plan):
            if name in rewrite.watch and parameter not in rewrite.parameters:
                raise DeclinedError(f"another guess watches {name}, for `{parameter}`")
    for call in (plan.layout.by_name[name] for name in rewrite.calls):
        if call in plan.layout.ocalls:
            if call.allows or call.switchless:
                raise DeclinedError(f"the OCall {call.name} cannot go through a worker")
        elif call.unknown or not fits_runtime(call) or any(p.size > 8 for p in call.parameters):
            raise DeclinedError(f"the runtime cannot make {call.name}")
        elif any(p.buffer and p.buffer.is_unchecked_string for p in call.parameters):
            raise DeclinedError(f"the gate cannot measure the user_check string of {call.name}")
        elif isinstance(rewrite, Memo):
            for p in call.parameters:
                if p.buffer and p.buffer.inward and p.buffer.outward:
                    raise DeclinedError(f"{call.name} writes over `{p.name}`, which is its key")
    if (
        isinstance(rewrite, Switchless)
        and rewrite.ecalls
        and any(o.allows for o in plan.layout.ocalls)
    ):
        raise DeclinedError("an OCall may make ECalls, and on a worker the gate could not tell")


def without_unfit(defer: Defer, plan: Plan) -> tuple[Defer, str]:
    """The calls of a queue do not depend on each other. Also gives why some are left out."""
    results, whys = {}, []
    for call, result in defer.results.items():
        try:
            check_rule(replace(defer, results={call: result}), plan)
            results[call] = result
        except DeclinedError as error:
            whys.append(str(error))
    if whys and results:
        return replace(defer, results=results), "; ".join(whys)
    return defer, ""


def rules_header(
    interface: Interface,
    plan: Plan,
    caches: Mapping[str, Cache],
    undo: Mapping[str, str],
    graphs: Sequence[Line],
) -> list[Line]:
    origins = [rewrite for rewrite in plan.suggestions if isinstance(rewrite, Origin)]
    prefetches, watched = _by_trigger(plan.prefetches), _watched(plan)
    groups = [
        list(_pointers(interface, plan)),
        list(_queue(plan.defers)),
        [f"HOTCALL_PREFETCH({prefetch.after});" for prefetch in prefetches],
        [f"HOTCALL_WATCH({call}, {parameter});" for call, parameter in watched],
        *(list(_origin(origin)) for origin in origins),
        *(list(_cache(cache, origins)) for cache in caches.values()),
        [f"HOTCALL_UNDO({creator}, {destroyer});" for creator, destroyer in undo.items()],
        [f"HOTCALL_SWITCHLESS({name});" for s in plan.switchless for name in s.ecalls],
        [f"HOTCALL_SWITCHLESS_OCALL({name});" for s in plan.switchless for name in s.ocalls],
    ]
    body = [(1, line) for group in groups if group for line in ("", *group)][1:]
    edl = spelled(interface.path.name)
    about = (
        f"Which ECalls of {edl} are queued, cached or asked in advance. Whoever "
        "makes one must include this. If you change what an ECall writes, say here whose answers "
        "it makes stale. hotcall_gate.h describes the macros."
    )
    lines = [(0, f'#include "{spelled(interface.path.stem)}_gate_u.h"'), (0, ""), *graphs]
    for parameter in dict.fromkeys(parameter for _, parameter in watched):
        lines += [(0, f"HOTCALL_WATCHED({parameter});"), (0, "")]
    for prefetch in prefetches:
        lines += PrefetchWriter(interface, plan, prefetch).lines()
    lines += [(0, f"HOTCALL_RULES({interface.stem}, {len(interface.ecalls)})"), (0, "{"), *body]
    return guarded(f"{interface.stem}_rules", about, [*lines, (0, "}"), (0, "")])


def guarded(name: str, about: str, body: Sequence[Line]) -> list[Line]:
    head = [f"// {about}", f"#ifndef {name.upper()}_H", f"#define {name.upper()}_H", ""]
    return [*((0, line) for line in head), *body, (0, "#endif")]


def narrowed(origin: Origin, cache: Cache) -> list[Narrowing]:
    """Those that take the place of a writer that would empty the cache."""
    emptying = {by.call for by in cache.invalidated_by if not by.compared}
    return [n for n in origin.narrowings if n.cached == cache.call and n.by in emptying]


def _by_trigger(prefetches: Sequence[Prefetch]) -> list[Prefetch]:
    """A guess joins the graph that its trigger already has."""
    merged: dict[str, Prefetch] = {}
    for prefetch in prefetches:
        first = merged.get(prefetch.after)
        merged[prefetch.after] = (
            replace(first, fetch=first.fetch + prefetch.fetch) if first else prefetch
        )
    return list(merged.values())


def _watched(plan: Plan) -> list[tuple[str, str]]:
    guesses = (prefetch for prefetch in plan.prefetches if isinstance(prefetch, Guess))
    return list(dict.fromkeys((call, g.parameters[0]) for g in guesses for call in g.watch))


def _origin(origin: Origin) -> Iterator[str]:
    yield f"HOTCALL_ORIGIN({origin.creator});"
    for call, parent in origin.others.items():
        if parent:
            yield f"HOTCALL_SAME_ORIGIN({origin.creator}, {call}, {parent});"
        else:
            yield f"HOTCALL_NO_ORIGIN({origin.creator}, {call});"
    for call, handle in origin.ends.items():
        if handle:
            yield f"HOTCALL_ORIGIN_ENDS({origin.creator}, {call}, {handle});"
        elif call not in DISPATCHERS:
            yield f"HOTCALL_ORIGINS_END({origin.creator}, {call});"


def _pointers(interface: Interface, plan: Plan) -> Iterator[str]:
    """What the hints say of the user_check ones."""
    assert plan.layout
    for function in interface.ecalls:
        signature = plan.layout.by_name.get(function.name)
        if not signature or function.name == "hotcall_enter":
            continue
        for p in signature.parameters:
            if (function.name, p.name) in plan.identities:
                yield f"HOTCALL_NAME({function.name}, {p.name});"
            elif (buffer := p.buffer) and not (buffer.copied or buffer.is_unchecked_string):
                role = "WRITTEN" if not buffer.inward else "BOTH" if buffer.outward else "READ"
                declared = function.parameters[signature.parameters.index(p)]
                unit = bytes_of(p, declared, lambda _: "1")
                by = [n for n in (buffer.size, buffer.count) if isinstance(n, str)]
                given = ", ".join([function.name, p.name, f"HOTCALL_{role}", unit, *by])
                yield f"HOTCALL_{('OBJECT', 'ARRAY', 'BUFFER')[len(by)]}({given});"


def _queue(defers: Sequence[Defer]) -> Iterator[str]:
    if defers:
        deadline = min((defer.deadline_us for defer in defers if defer.deadline_us), default=0)
        yield f"HOTCALL_QUEUE({min(defer.capacity for defer in defers)}, {deadline});"
    for defer in defers:
        for call, result in defer.results.items():
            yield f"HOTCALL_DEFER{'_IGNORING' * (call in defer.ignored)}({call}, {result or 0});"


def _cache(cache: Cache, origins: Sequence[Origin]) -> Iterator[str]:
    yield f"HOTCALL_CACHE({cache.call}, {cache.entries}, HOTCALL_{cache.policy.upper()});"
    if cache.only_result is not None:
        yield f"HOTCALL_CACHE_ONLY({cache.call}, {cache.only_result});"
    for by in (by for by in cache.invalidated_by if by.call not in DISPATCHERS):  # not gated
        narrower = [
            f"HOTCALL_STALE_BY_ORIGIN({cache.call}, {by.call}, {n.handle}, {origin.creator}, "
            f"{_conditions(n.key)});"
            for origin in origins
            for n in narrowed(origin, cache)
            if n.by == by.call and not by.compared
        ]
        conditions = _conditions(zip(by.compared, by.own, strict=True))
        yield from narrower or [f"HOTCALL_STALE({cache.call}, {by.call}, {conditions});"]


def _conditions(pairs: Iterable[tuple[str, str]]) -> str:
    each = (f"HOTCALL_WHERE({word_name(theirs)}, {word_name(own)})" for theirs, own in pairs)
    return ", ".join(each) or "HOTCALL_ALL"
