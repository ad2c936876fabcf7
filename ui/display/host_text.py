"""Describes the facts that were derived from the host's source, in words and as JSON."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict

from callfold.suggest.source import HostFacts, OcallFunction, SourceEffects

_OF_A_FUNCTION = {
    "effects": "has effects",
    "state": "uses the program's memory",
    "thread_bound": "depends on its thread",
    "blocks": "may block",
    "failure": "may not return",
    "clock": "reads a clock or random numbers",
}
_OF_THE_HOST = {
    "watches_memory": "may watch memory",
    "shares_memory": "may share memory",
    "handles_signals": "may handle signals",
    "touched_by_enclave": "may be touched by the enclave",
}


def describe_function(function: OcallFunction) -> Iterator[str]:
    if function.unknown:
        yield f"unknown: {function.unknown}"
        return
    if not function.effects:
        yield "no effects"
    yield from _by_reason(_OF_A_FUNCTION, asdict(function))
    if function.overwritten:
        yield f"never reads {', '.join(sorted(function.overwritten))}"
    if not function.effects:
        yield f"not shown harmless: {function.harm}" if function.harm else "harmless to repeat"


def describe_host(host: HostFacts, effects: SourceEffects) -> list[str]:
    lines = list(_by_reason(_OF_THE_HOST, host_as_data(host, effects)))
    return lines or ["watches no memory, shares none, and handles no signals"]


def function_as_data(function: OcallFunction) -> dict[str, object]:
    return {**asdict(function), "overwritten": sorted(function.overwritten)}


def host_as_data(host: HostFacts, effects: SourceEffects) -> dict[str, str]:
    return {
        "watches_memory": host.watches_memory,
        "shares_memory": host.shares_memory,
        "handles_signals": host.handles_signals,
        "touched_by_enclave": effects.touches_host(),
    }


def _by_reason(verdicts: Mapping[str, str], reasons: Mapping[str, str]) -> Iterator[str]:
    """Verdicts that have the same reason share a line."""
    shared = defaultdict(list)
    for fact, words in verdicts.items():
        if reasons[fact]:
            shared[reasons[fact]].append(words)
    return (f"{', '.join(words)}: {why}" for why, words in shared.items())
