"""An ECall's derived effects, in words and as JSON."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict

from callfold.suggest.source import Access, PointerUse, SourceEffects

_MOST_SHOWN = 6
_REASONS = {"blocks": "may block", "thread_bound": "depends on its thread", "varies": "may vary"}
_FACTS = ("writes_host", "unknown", "constant")


def describe(effects: SourceEffects, name: str) -> Iterator[str]:
    call = effects.calls[name]
    if call.unknown:
        yield f"unknown: {call.unknown}"
        return
    if call.has_no_effects:
        yield "no effects"
    by_place = defaultdict(list)
    for access in sorted(call.writes):
        by_place[call.witnesses[access]].append(_state(access))
    lines = [f"writes {_some(states)} at {place}" for place, states in by_place.items()]
    yield from lines[:_MOST_SHOWN]
    if lines[_MOST_SHOWN:]:
        yield f"writes in {len(lines) - _MOST_SHOWN} more places, which --json lists"
    if call.ocalls:
        yield f"may call {_some(sorted(call.ocalls))}"
    for reason, words in _REASONS.items():
        if why := getattr(call, reason):
            yield f"{words}: {why}"
    if call.writes_host:
        yield f"may be watched: {call.writes_host}"
    if call.constant is not None:
        yield f"always returns {call.constant}"
    for parameter, use in call.pointers.items():
        yield f"{parameter}: {_use(use)}"
    if call.has_no_effects and (writers := _invalidators(effects, name)):
        keyed = (f"{writer} (same {key[1]})" if key else writer for writer, key in writers.items())
        yield f"invalidated by {_some(list(keyed))}"


def as_data(effects: SourceEffects, name: str) -> dict[str, object]:
    call = effects.calls[name]
    return {
        "no_effects": call.has_no_effects,
        "reads": [asdict(access) for access in sorted(call.reads)],
        "writes": [
            {**asdict(each), "witness": call.witnesses[each]} for each in sorted(call.writes)
        ],
        "ocalls": sorted(call.ocalls),
        **{field: getattr(call, field) for field in (*_REASONS, *_FACTS)},
        "pointers": {parameter: asdict(use) for parameter, use in call.pointers.items()},
        "invalidated_by": _invalidators(effects, name),
    }


def _invalidators(effects: SourceEffects, reader: str) -> dict[str, tuple[str, str] | None]:
    found = {writer: effects.invalidation(writer, reader) for writer in effects.calls}
    return {writer: why.key for writer, why in found.items() if why}


def _state(access: Access) -> str:
    return f"{access.state} (of {access.through})" if access.through else access.state


def _use(use: PointerUse) -> str:
    verbs = [*["read"] * use.reads, *["written"] * use.writes, *["kept"] * use.keeps]
    return ", ".join(verbs) or "only an identity"


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_SHOWN
    return ", ".join(names[:_MOST_SHOWN]) + (f" and {more} more" if more > 0 else "")
