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


def find_origins(case: Case, caches: Invalidators) -> Iterator[Origin]:
    knowledge = case.knowledge
    calls, hints = knowledge.layout.by_name, knowledge.hints
    for handle in hints.handles:
        results = [calls[name].result for name in handle.create]
        is_returned = all(result and hints.handle_of(result) is handle for result in results)
        if not (handle.create and is_returned and handle.create[0] in knowledge.habits):
            continue
        creator, *others = handle.create
        narrowings = tuple(
            narrowing
            for cached, invalidators in caches.items()
            for by in invalidators
            if not by.compared
            for narrowing in _narrowings(knowledge, handle, calls[by.call], calls[cached])
            if _tells_apart(narrowing, case.recorded.by_name.get(cached, ()))
        )
        origin = Origin(
            **common(knowledge.habits[creator], [DECLARED], [], []),
            creator=creator,
            others={n: handle.taken_by(calls[n])[0] if n in handle.copy else "" for n in others},
            narrowings=narrowings,
        )
        for cached in dict.fromkeys(narrowing.cached for narrowing in narrowings):
            if _would_be_stale(case, origin, cached, caches[cached]):
                knowledge.note_denial(
                    f"the hints tie a handle to the arguments of {creator}; in the trace, an "
                    f"answer of {cached} changed that its writers would then have spared"
                )
                kept = tuple(n for n in origin.narrowings if n.cached != cached)
                origin = replace(origin, narrowings=kept)
        if origin.narrowings:
            yield origin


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


def _would_be_stale(
    case: Case, origin: Origin, cached: str, invalidators: Sequence[Invalidator]
) -> bool:
    """Whether an answer changed, with nothing in between but writers that would have spared it."""
    narrowings = [narrowing for narrowing in origin.narrowings if narrowing.cached == cached]
    plain = [by for by in invalidators if by.compared or all(n.by != by.call for n in narrowings)]
    names = {cached, origin.creator, *origin.others, *(by.call for by in invalidators)}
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
            drop(
                Invalidator(call.name, narrowing.key if creation else ()),
                creation or call,
                call.end,
            )
        if call.name == origin.creator:
            creations[enclave, number(call, RESULT)] = call
        elif (parent := origin.others.get(call.name)) is not None:
            inherited = creations.get((enclave, number(call, parent))) if parent else None
            creations[enclave, number(call, RESULT)] = inherited
    return False
