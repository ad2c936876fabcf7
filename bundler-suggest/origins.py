"""Where the hints tie a handle to what it was created with, a writer of it spares other answers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from callfold.edl import Signature
from callfold.edl.effects import split_piece
from callfold.edl.hints import Handle
from callfold.store import Call, Enclave
from callfold.store.answers import number
from callfold.store.plan import Origin
from callfold.store.plan_caches import RESULT, Invalidator, Narrowing
from callfold.store.plan_interface import is_number, named_field
from callfold.suggest.case import Case, common
from callfold.suggest.knowledge import DECLARED, Knowledge

Invalidators = Mapping[str, Sequence[Invalidator]]  # of each cache
_COMPLETE = "the hints name every call that destroys such a handle"


def find_origins(case: Case, caches: Invalidators) -> Iterator[Origin]:
    knowledge = case.knowledge
    calls, hints = knowledge.layout.by_name, knowledge.hints
    for handle in hints.handles:
        results = [calls[name].result for name in handle.create]
        is_returned = all(r and is_number(r) and hints.handle_of(r) is handle for r in results)
        if not (handle.create and is_returned and handle.create[0] in knowledge.habits):
            continue
        creator = handle.create[0]
        origin = Origin(
            **common(knowledge.habits[creator], [DECLARED], [], [_COMPLETE]),
            creator=creator,
            others=dict(_other_creators(knowledge, handle)),
            ends=dict(_endings(knowledge, handle)),
            narrowings=(),
        )
        kept: list[Narrowing] = []
        for cached, invalidators in caches.items():
            asks = case.recorded.by_name.get(cached, ())
            writers = (calls[by.call] for by in invalidators if not by.compared)
            each = (_narrowings(knowledge, handle, writer, calls[cached]) for writer in writers)
            own = tuple(n for ns in each if all(_tells_apart(n, asks) for n in ns) for n in ns)
            if own and _would_be_stale(case, replace(origin, narrowings=own), invalidators):
                knowledge.note_denial(
                    f"the hints tie a handle to the arguments of {creator}; in the trace, an "
                    f"answer of {cached} changed that its writers would then have spared"
                )
            else:
                kept += own
        if kept:
            yield replace(origin, narrowings=tuple(kept))


def _other_creators(knowledge: Knowledge, handle: Handle) -> Iterator[tuple[str, str]]:
    """Whatever has effects and returns such a handle may have made it, listed or not."""
    for call in knowledge.layout.ecalls:
        gives = call.result and knowledge.hints.handle_of(call.result) is handle
        may_create = call.name in handle.create or not knowledge.is_pure(call.name)
        if gives and may_create and call.name != handle.create[0]:
            yield call.name, handle.taken_by(call)[0] if call.name in handle.copy else ""


def _endings(knowledge: Knowledge, handle: Handle) -> Iterator[tuple[str, str]]:
    """Destroying something else may take handles along, and so may a call with unknown effects."""
    hints = knowledge.hints
    for call in (call for call in knowledge.layout.ecalls if call.name not in handle.create):
        taken = handle.taken_by(call)
        if call.name in handle.destroy and len(taken) == 1:
            yield call.name, taken[0]
        elif any(call.name in kind.destroy for kind in hints.handles) or not (
            call.name in hints.effects or knowledge.is_pure(call.name)
        ):
            yield call.name, ""


def _tells_apart(narrowing: Narrowing, asks: Sequence[Call]) -> bool:
    return len({tuple(number(ask, name) for name, _ in narrowing.key) for ask in asks}) > 1


def _narrowings(
    knowledge: Knowledge, handle: Handle, writer: Signature, reader: Signature
) -> list[Narrowing]:
    """One for each piece that the two share; or none, unless every one of those can be narrowed."""
    hints, creator = knowledge.hints, knowledge.layout.by_name[handle.create[0]]
    taken = handle.taken_by(writer)
    destroys = any(writer.name in kind.destroy for kind in hints.handles)
    if destroys or not taken or not {writer.name, reader.name} <= hints.effects.keys():
        return []
    read = hints.effects[reader.name]
    found = []
    for written, own_keys in map(split_piece, sorted(hints.effects[writer.name].writes)):
        for name, keys in map(split_piece, sorted(read.reads | read.writes)):
            if name == written:
                pairs = defaultdict(list)
                for theirs, own in zip(keys, own_keys, strict=False):
                    through, _, parameter = own.partition(".")
                    sides = named_field(reader, theirs), creator.parameter(parameter)
                    if through in taken and all(map(is_number, sides)):
                        pairs[through].append((theirs, parameter))
                if not pairs:
                    return []
                through, key = next(iter(pairs.items()))
                found.append(Narrowing(reader.name, writer.name, through, tuple(dict(key).items())))
    return list(dict.fromkeys(found))


def _would_be_stale(case: Case, origin: Origin, invalidators: Sequence[Invalidator]) -> bool:
    """Whether an answer of the one cache that it narrows changed, with nothing in between but
    writers that would have spared it."""
    narrowings, cached = origin.narrowings, origin.narrowings[0].cached
    plain = [by for by in invalidators if by.compared or all(n.by != by.call for n in narrowings)]
    names = {by.call for by in invalidators} | {
        cached,
        origin.creator,
        *origin.others,
        *origin.ends,
    }
    calls = (call for name in names for call in case.recorded.by_name.get(name, ()))
    creations: dict[tuple[Enclave, int], Call | None] = {}
    dropped: dict[tuple[str, ...], dict[object, int]] = defaultdict(dict)  # until when, by values
    asked: dict[object, Call] = {}

    def values(call: Call, names: Sequence[str]) -> object:
        return tuple(number(call, name) for name in names)

    def drop(by: Invalidator, source: Call, end: int) -> None:
        times, own = dropped[by.compared], values(source, by.own)
        times[own] = max(times.get(own, 0), end)

    for call in sorted(calls, key=lambda call: call.end if call.name == cached else call.start):
        enclave = call.function.enclave
        if call.name == cached and call.is_cacheable:
            earlier = asked.get((enclave, call.inputs()), call)
            asked[enclave, call.inputs()] = call
            ends = (times.get(values(earlier, compared), -1) for compared, times in dropped.items())
            if earlier.outputs() != call.outputs() and max(ends, default=-1) < earlier.start:
                return True
        for by in (by for by in plain if by.call == call.name):
            drop(by, call, call.end)
        for narrowing in (narrowing for narrowing in narrowings if narrowing.by == call.name):
            creation = creations.get((enclave, number(call, narrowing.handle)))
            key = narrowing.key if creation else ()
            drop(Invalidator(call.name, key), creation or call, call.end)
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
