"""Turns a plan into the rules that the engine applies.

A patch writes each rule as the macro of the same name in hotcall_gate.h, whereas `run` and `replay`
pack the rules as numbers. Since all three start from this module, they cannot interpret a plan
differently.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from callfold.edl.hints.ocall_hints import Expectation
from callfold.errors import CallfoldError
from callfold.store.plan.bundle_rules import BundleRules
from callfold.store.plan.caches import BoundedKey, Cache, Getter, Narrowing, Operand
from callfold.store.plan.plan import (
    AnswerAhead,
    Chain,
    Defer,
    Guess,
    OCallFold,
    Origin,
    Plan,
    Prefetch,
    Switchless,
)

MAX_WATCHED = 64  # as in hotcall_engine.h


class Watch(NamedTuple):
    """Makes the engine remember the value that any of `calls` last received for `parameter`."""

    calls: tuple[str, ...]
    parameter: str


@dataclass(frozen=True)
class Rule:
    """One instruction to the engine, such as `Rule("DEFER", ("flow_destroy", 0))`."""

    name: str
    # A string names a call or a parameter.
    operands: tuple[str | int | Watch | Prefetch | Expectation, ...]
    # Only an invalidator's rule has conditions. Each pairs a parameter of the cached call with the
    # parameter that must equal it.
    conditions: tuple[tuple[str, str], ...] = ()
    bounded: BoundedKey | None = None  # the range of arguments for which the condition applies


def watch_for(prefetch: Prefetch, getter: Getter, operand: Operand) -> Watch:
    """Returns the watch that supplies a getter's `latest` operand."""
    return Watch(prefetch.watch if isinstance(prefetch, Guess) else (getter.call,), operand.name)


def watches(plan: Plan) -> list[Watch]:
    """Returns the plan's distinct watches. The engine knows each by its index in this list."""
    found = dict.fromkeys(
        watch_for(prefetch, getter, operand)
        for prefetch in plan.prefetches
        for getter in prefetch.getters
        for operand in getter.arguments.values()
        if operand.kind == "latest"
    )
    if len(found) > MAX_WATCHED:
        raise CallfoldError(f'a plan can take the "latest" of {MAX_WATCHED} parameters at most')
    return list(found)


def narrowings_for(origin: Origin, cache: Cache) -> list[Narrowing]:
    """Returns the origin's narrowings that replace an invalidator that would empty `cache`."""
    emptying = {by.call for by in cache.invalidated_by if not by.compared}
    return [n for n in origin.narrowings if n.cached == cache.call and n.by in emptying]


def rule_groups(rules: BundleRules) -> list[list[Rule]]:
    """Returns the rules of every suggestion, enabled or not, with related rules in one group."""
    plan, caches, undo = rules
    origins = [rewrite for rewrite in plan.suggestions if isinstance(rewrite, Origin)]
    memoized = {memo.call for memo in plan.memos}
    groups = [
        list(_queue(plan.defers)),
        *(list(_defer(defer)) for defer in plan.defers),
        [Rule("WATCH", (call, w.parameter, w)) for w in watches(plan) for call in w.calls],
        *([_owner(p.id), Rule("PREFETCH", (p.after, p))] for p in plan.prefetches),
        *(list(_origin(origin)) for origin in origins),
        *(list(_cache(c, origins, is_memoized=c.call in memoized)) for c in caches.values()),
        [Rule("UNDO", pair) for pair in undo.items()],
        *(list(_switchless(switchless)) for switchless in plan.switchless),
        *(list(_ocall_fold(fold)) for fold in plan.ocall_folds),
        [Rule("HOLD", (name,)) for name in _held_ocalls(plan)],
    ]
    return [group for group in groups if group]


def _owner(suggestion: int) -> Rule:
    """Returns the rule that attributes the following rules to a suggestion."""
    return Rule("SUGGESTION", (suggestion,))


def _queue(defers: Sequence[Defer]) -> Iterator[Rule]:
    """Yields the rules of the one queue that all defers share, using their strictest settings."""
    if not defers:
        return
    deadline = min((defer.deadline_us for defer in defers if defer.deadline_us), default=0)
    yield Rule("QUEUE", (min(defer.capacity for defer in defers), deadline))
    for name in defers[0].beside:
        if all(name in defer.beside for defer in defers):
            yield Rule("BESIDE", (name,))
    for name in dict.fromkeys(name for defer in defers for name in defer.keep_memory):
        yield Rule("KEEPS_MEMORY", (name,))


def _defer(defer: Defer) -> Iterator[Rule]:
    yield _owner(defer.id)
    for call, result in defer.results.items():
        yield Rule("DEFER_IGNORING" if call in defer.ignored else "DEFER", (call, result or 0))
        if call in defer.needs_memory:
            yield Rule("NEEDS_MEMORY", (call,))


def _switchless(switchless: Switchless) -> Iterator[Rule]:
    yield _owner(switchless.id)
    yield from (Rule("SWITCHLESS", (name,)) for name in switchless.ecalls)
    yield from _for_ocalls("SWITCHLESS_OCALL", switchless)


def _for_ocalls(rule: str, rewrite: Switchless | OCallFold) -> Iterator[Rule]:
    for name in rewrite.ocalls:
        yield Rule(f"{rule}_ALONE" if name in rewrite.only_alone else rule, (name,))


def _ocall_fold(fold: OCallFold) -> Iterator[Rule]:
    yield _owner(fold.id)
    if isinstance(fold, Chain):
        yield Rule("CHAIN", (fold.ocalls[0], fold.expectation))
        yield from (Rule("CHAIN_END", (name,)) for name in fold.ends)
    elif isinstance(fold, AnswerAhead):
        yield from _for_ocalls("ANSWER", fold)
        for name, buffers in fold.overwritten.items():
            yield from (Rule("OVERWRITES", (name, buffer)) for buffer in buffers)
    else:
        yield from _for_ocalls("POST", fold)


def _held_ocalls(plan: Plan) -> list[str]:
    """Returns the OCalls that must wait for the program if a bundle makes their ECall ahead."""
    hazards = plan.patching.hazards
    made = {name for bundle in plan.bundles for name in (*bundle.make, *bundle.calls)}
    return sorted({ocall for name in made & hazards.keys() for ocall in hazards[name].held})


def _origin(origin: Origin) -> Iterator[Rule]:
    creator = origin.creator
    yield Rule("ORIGIN", (creator,))
    for call, parent in origin.others.items():
        if parent:
            yield Rule("SAME_ORIGIN", (creator, call, parent))
        else:
            yield Rule("NO_ORIGIN", (creator, call))
    for call, handle in origin.ends.items():
        if handle:
            yield Rule("ORIGIN_ENDS", (creator, call, handle))
        else:
            yield Rule("ORIGINS_END", (creator, call))


def _cache(cache: Cache, origins: Sequence[Origin], *, is_memoized: bool) -> Iterator[Rule]:
    yield _owner(cache.owner)
    yield Rule("MEMOIZE" if is_memoized else "CACHE", (cache.call, cache.entries, cache.policy))
    if cache.only_result is not None:
        yield Rule("CACHE_ONLY", (cache.call, cache.only_result))
    for by in cache.invalidated_by:
        narrower = [
            Rule("STALE_BY_ORIGIN", (cache.call, by.call, n.handle, origin.creator), n.key)
            for origin in origins
            for n in narrowings_for(origin, cache)
            if n.by == by.call and not by.compared
        ]
        conditions = tuple(zip(by.narrowest.compared, by.narrowest.own, strict=True))
        yield from narrower or [Rule("STALE", (cache.call, by.call), conditions, by.bounded)]
