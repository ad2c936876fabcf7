"""Finds the invalidators that can be narrowed by the origin of a handle.

`rule_insert(rule)` does not name a table, so it would drop the cached `table_count` of every table.
But if the hints say that it writes `tables[rule.table]`, the engine can remember the `table` that
each rule was created with, and drop the answers for that table alone.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from callfold.edl import Signature
from callfold.edl.hints.effect_hints import split_piece
from callfold.edl.hints.hints import Handle
from callfold.predict.simulated_caches import number
from callfold.store import Call, Enclave
from callfold.store.plan.caches import RESULT, Invalidator, Narrowing
from callfold.store.plan.file.embedded_interface import is_number, named_field
from callfold.store.plan.plan import Origin
from callfold.suggest.context import Context, common_fields
from callfold.suggest.facts.cacheability import Knowledge
from callfold.suggest.facts.call_facts import DECLARED

Invalidators = Mapping[str, Sequence[Invalidator]]  # by cached ECall
_ASSUMES_ALL_DESTROYERS = "the hints name every call that destroys such a handle"


def find_origins(context: Context, caches: Invalidators) -> Iterator[Origin]:
    """Yields an `Origin` for each kind of handle by which some invalidator can be narrowed."""
    knowledge = context.knowledge
    calls, hints = knowledge.layout.by_name, knowledge.hints
    for handle in hints.handles:
        results = [calls[name].result for name in handle.create]
        is_returned = all(r and is_number(r) and hints.handle_of(r) is handle for r in results)
        if not (handle.create and is_returned and handle.create[0] in knowledge.profiles):
            continue
        creator = handle.create[0]
        origin = Origin(
            **common_fields(knowledge.profiles[creator], [DECLARED], [], [_ASSUMES_ALL_DESTROYERS]),
            creator=creator,
            others=dict(_other_creators(knowledge, handle)),
            ends=dict(_destroyers(knowledge, handle)),
            narrowings=(),
        )
        kept: list[Narrowing] = []
        for cached, invalidators in caches.items():
            getter_calls = context.index.by_name.get(cached, ())
            found: list[Narrowing] = []
            for by in invalidators:
                if not by.compared:  # this writer empties the whole cache
                    narrowings = _narrowings(knowledge, handle, calls[by.call], calls[cached])
                    if all(_key_varies(narrowing, getter_calls) for narrowing in narrowings):
                        found += narrowings
            narrowed = replace(origin, narrowings=tuple(found))
            if found and _would_be_stale(context, narrowed, invalidators):
                knowledge.note_contradiction(
                    f"the hints tie a handle to the arguments of {creator}; in the trace, an "
                    f"answer of {cached} changed that its writers would then have spared"
                )
            else:
                kept += found
        if kept:
            yield replace(origin, narrowings=tuple(kept))


def _other_creators(knowledge: Knowledge, handle: Handle) -> Iterator[tuple[str, str]]:
    """Yields each ECall but the first creator that may create such a handle, listed or not.

    Its name comes with the parameter whose origin the new handle inherits, or with "".
    """
    for call in knowledge.layout.ecalls:
        returns_handle = call.result and knowledge.hints.handle_of(call.result) is handle
        may_create = call.name in handle.create or _may_write_objects(knowledge, handle, call.name)
        if returns_handle and may_create and call.name != handle.create[0]:
            inherits_from = handle.taken_by(call)[0] if call.name in handle.copy else ""
            yield call.name, inherits_from


def _may_write_objects(knowledge: Knowledge, handle: Handle, name: str) -> bool:
    """Returns whether a call may write the state in which the hints keep such handles' objects.

    That state is what the first creator writes for its result. Without that, any write counts.
    """
    effects = knowledge.hints.effects
    of_creator = effects[handle.create[0]].writes if handle.create[0] in effects else ()
    objects = {state for state, keys in map(split_piece, of_creator) if RESULT in keys}
    if not (objects and name in effects):
        return not knowledge.is_pure(name)
    return any(state in objects for state, _ in map(split_piece, effects[name].writes))


def _destroyers(knowledge: Knowledge, handle: Handle) -> Iterator[tuple[str, str]]:
    """Yields each ECall that may destroy such a handle, with the parameter that it destroys.

    The parameter is "" if the call may destroy any of them. That holds for the destroyer of another
    kind of handle, which may own these, and for a call with unknown effects.
    """
    hints = knowledge.hints
    for call in (call for call in knowledge.layout.ecalls if call.name not in handle.create):
        taken = handle.taken_by(call)
        is_destroyer = any(call.name in kind.destroy for kind in hints.handles)
        has_known_effects = call.name in hints.effects or knowledge.is_pure(call.name)
        if call.name in handle.destroy and len(taken) == 1:
            yield call.name, taken[0]
        elif is_destroyer or not has_known_effects:
            yield call.name, ""


def _key_varies(narrowing: Narrowing, getter_calls: Sequence[Call]) -> bool:
    """Returns whether the getter got several keys. With only one, a narrowing saves nothing."""
    keys = {tuple(number(call, name) for name, _ in narrowing.key) for call in getter_calls}
    return len(keys) > 1


def _narrowings(
    knowledge: Knowledge, handle: Handle, writer: Signature, reader: Signature
) -> list[Narrowing]:
    """Returns a narrowing for each piece of state that `writer` writes and `reader` relies on.

    Returns none at all if one piece cannot be narrowed, since the writer then empties the cache.
    """
    hints, creator = knowledge.hints, knowledge.layout.by_name[handle.create[0]]
    taken = handle.taken_by(writer)
    destroys = any(writer.name in kind.destroy for kind in hints.handles)
    if destroys or not taken or not {writer.name, reader.name} <= hints.effects.keys():
        return []
    read = hints.effects[reader.name]
    found = []
    for written, written_keys in map(split_piece, sorted(hints.effects[writer.name].writes)):
        for name, read_keys in map(split_piece, sorted(read.reads | read.writes)):
            if name != written:
                continue
            pairs_by_handle = defaultdict(list)
            for of_reader, written_key in zip(read_keys, written_keys, strict=False):
                # In "rule.table", `rule` is a parameter of the writer, and `table` of the creator.
                through, _, of_creator = written_key.partition(".")
                sides = named_field(reader, of_reader), creator.parameter(of_creator)
                if through in taken and all(map(is_number, sides)):
                    pairs_by_handle[through].append((of_reader, of_creator))
            if not pairs_by_handle:
                return []
            through, pairs = next(iter(pairs_by_handle.items()))
            found.append(Narrowing(reader.name, writer.name, through, tuple(dict(pairs).items())))
    return list(dict.fromkeys(found))


def _would_be_stale(context: Context, origin: Origin, invalidators: Sequence[Invalidator]) -> bool:
    """Returns whether the narrowed cache would have given a wrong answer in the trace.

    All the narrowings of `origin` must be for one cache. The trace is walked as the engine would
    see it, looking for an answer that changed although no writer in between would have dropped it.
    """
    narrowings, cached = origin.narrowings, origin.narrowings[0].cached
    narrowed = {narrowing.by for narrowing in narrowings}
    unchanged = [by for by in invalidators if by.compared or by.call not in narrowed]
    names = {by.call for by in invalidators} | {
        cached,
        origin.creator,
        *origin.others,
        *origin.ends,
    }
    calls = (call for name in names for call in context.index.by_name.get(name, ()))
    # For each live handle, this has the call whose arguments are its origin, or None if unknown.
    creations: dict[tuple[Enclave, int], Call | None] = {}
    # For each key's parameters and their values, this has the end of the last call that dropped it.
    dropped: dict[tuple[str, ...], dict[object, int]] = defaultdict(dict)
    last_asked: dict[object, Call] = {}
    gaps, last_window = [gap.until for gap in context.index.trace.gaps], 0

    def values(call: Call, names: Sequence[str]) -> object:
        return tuple(number(call, name) for name in names)

    def drop(by: Invalidator, source: Call, end: int) -> None:
        times, key = dropped[by.compared], values(source, by.own)
        times[key] = max(times.get(key, 0), end)

    # A getter is placed at its end, so that every writer that overlaps it is seen before it.
    for call in sorted(calls, key=lambda call: call.end if call.name == cached else call.start):
        enclave = call.function.enclave
        if (window := bisect_right(gaps, call.start)) != last_window:
            # The calls that the trace leaves out may have changed any answer, or reused a handle.
            last_window = window
            last_asked.clear()
            creations.clear()
        if call.name == cached and call.is_cacheable:
            earlier = last_asked.get((enclave, call.inputs()), call)
            last_asked[enclave, call.inputs()] = call
            ends = (times.get(values(earlier, compared), -1) for compared, times in dropped.items())
            if earlier.outputs() != call.outputs() and max(ends, default=-1) < earlier.start:
                return True
        for by in (by for by in unchanged if by.call == call.name):
            drop(by, call, call.end)
        for narrowing in (narrowing for narrowing in narrowings if narrowing.by == call.name):
            creation = creations.get((enclave, number(call, narrowing.handle)))
            if creation:
                drop(Invalidator(call.name, narrowing.key), creation, call.end)
            else:
                drop(Invalidator(call.name), call, call.end)
        if ended := origin.ends.get(call.name):
            creations.pop((enclave, number(call, ended)), None)
        elif call.name in origin.ends:
            creations.clear()
        if call.name == origin.creator:
            creations[enclave, number(call, RESULT)] = call
        elif (parent := origin.others.get(call.name)) is not None:
            inherited = creations.get((enclave, number(call, parent))) if parent else None
            creations[enclave, number(call, RESULT)] = inherited
    return False
