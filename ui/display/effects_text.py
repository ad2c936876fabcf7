"""Describes the effects that were derived from an ECall's source, in words and as JSON."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, replace

from callfold.suggest.source import Access, Derived, Invalidation, PointerUse, SourceEffects

_MOST_SHOWN = 6
_REASONS = {
    "blocks": "may block",
    "thread_bound": "depends on its thread",
    "varies": "may vary",
}
_FACTS = (
    *("reads_host", "writes_host", "may_spin", "doubt", "unknown"),
    *("harm", "failure", "allocates", "keeps_memory", "constant"),
)


def describe(effects: SourceEffects, name: str) -> Iterator[str]:
    call = effects.calls[name]
    if call.unknown:
        yield f"unknown: {call.unknown}"
        return
    if call.has_no_effects:
        yield "no effects"
    by_place = defaultdict(list)
    for access, place in _writes(call).items():
        by_place[place].append(_state(access))
    lines = [f"writes {_short_list(states)} at {place}" for place, states in by_place.items()]
    yield from lines[:_MOST_SHOWN]
    if len(lines) > _MOST_SHOWN:
        yield f"writes in {len(lines) - _MOST_SHOWN} more places, which --json lists"
    if call.results_if_written:
        yield f"writes only if it returns {' or '.join(map(str, sorted(call.results_if_written)))}"
    if call.ocalls:
        yield f"may call {_short_list(sorted(call.ocalls))}"
    for reason, words in _REASONS.items():
        if why := getattr(call, reason):
            yield f"{words}: {why}"
    if call.writes_host:
        yield f"may be watched: {call.writes_host}"
    if call.may_spin and not call.blocks:
        yield f"may block: {call.may_spin}"
    if call.doubt:
        yield f"needs hints: {call.doubt}"
    if call.allocates:
        yield f"allocates: {call.allocates}"
    if call.keeps_memory:
        yield f"keeps or frees memory at {call.keeps_memory}"
    if call.failure:
        yield f"may not return: {call.failure}"
    if call.returns_if_null:
        yield f"returns if {' or '.join(sorted(call.returns_if_null))} is null"
    if call.constant is not None:
        yield f"always returns {call.constant}"
    for parameter, use in call.pointers.items():
        yield f"{parameter}: {_use(use)}"
    if call.has_no_effects and (writers := _invalidators(effects, name)):
        described = [_describe_invalidator(*each) for each in writers.items()]
        yield f"invalidated by {_short_list(described)}"
    yield f"not shown harmless: {call.harm}" if call.harm else "harmless for any argument"


def as_data(effects: SourceEffects, name: str) -> dict[str, object]:
    call, writers = effects.calls[name], _invalidators(effects, name)
    return {
        "no_effects": call.has_no_effects,
        "harmless": not call.harm,
        "reads": [_access_data(each) for each in sorted(set(map(_whole, call.reads)))],
        "writes": [{**_access_data(each), "witness": at} for each, at in _writes(call).items()],
        "results_if_written": sorted(call.results_if_written or ()) or None,
        "returns_if_null": sorted(call.returns_if_null),
        "ocalls": sorted(call.ocalls),
        **{field: getattr(call, field) for field in (*_REASONS, *_FACTS)},
        "pointers": {parameter: asdict(use) for parameter, use in call.pointers.items()},
        "invalidated_by": {writer: why.key for writer, why in writers.items()},
        "bounded_keys": {w: why.bounded_key for w, why in writers.items() if why.bounded_key},
    }


def _whole(access: Access) -> Access:
    """The pieces of the memory behind a global are shown as one."""
    return replace(access, piece=0)


def _writes(call: Derived) -> dict[Access, str]:
    """Returns the state that a call writes, in order, each with its first place."""
    places: dict[Access, str] = {}
    for access in sorted(call.writes):
        places.setdefault(_whole(access), call.witnesses[access])
    return places


def _access_data(access: Access) -> dict[str, str]:
    return {"state": access.state, "through": access.through}


def _invalidators(effects: SourceEffects, reader: str) -> dict[str, Invalidation]:
    """Finds the ECalls that may change what `reader` returns, each with the reason."""
    found = {writer: effects.invalidation(writer, reader) for writer in effects.calls}
    return {writer: why for writer, why in found.items() if why}


def _describe_invalidator(name: str, why: Invalidation) -> str:
    if why.bounded_key:
        _, parameter, (low, high) = why.bounded_key
        return f"{name} (same {parameter}, if from {low} to {high})"
    return f"{name} (same {why.key[1]})" if why.key else name


def _state(access: Access) -> str:
    return f"{access.state} (of {access.through})" if access.through else access.state


def _use(use: PointerUse) -> str:
    verbs = {"read": use.reads, "written": use.writes, "kept": use.keeps}
    return ", ".join(verb for verb, holds in verbs.items() if holds) or "only an identity"


def _short_list(names: list[str]) -> str:
    more = len(names) - _MOST_SHOWN
    return ", ".join(names[:_MOST_SHOWN]) + (f" and {more} more" if more > 0 else "")
