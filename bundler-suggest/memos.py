"""Chooses the calls to memoize. Equal results never prove that a call has no effects."""

from collections.abc import Iterator
from dataclasses import replace

from callfold.analyzer import Analysis
from callfold.analyzer.repeats import Repeat, find_repeats
from callfold.edl import Layout
from callfold.store import Memo
from callfold.store.coverage import cache_hits
from callfold.store.plan_caches import Invalidator
from callfold.suggest.advice import Declined, Suggestion

_MAX_ENTRIES = 4096
_LEAST_HIT_RATE = 0.1
_STATUS_CODES = (0, 1, 0xFFFFFFFF)


class _UnfitError(Exception):
    """The reason why a call is not memoized."""


def suggest_memos(
    analysis: Analysis, layout: Layout, declined: list[Declined]
) -> Iterator[Suggestion]:
    repeats = list(find_repeats(analysis.trace.calls))
    changers = {name for repeat in repeats for name in repeat.invalidators or ()}
    for repeat in repeats:
        try:
            yield _price(analysis, repeat, _memo(layout, repeat, changers))
        except _UnfitError as error:
            declined.append(Declined(Memo.kind, [repeat.function.name], repeat.place, str(error)))


def _memo(layout: Layout, repeat: Repeat, changers: set[str]) -> Memo:
    function, hints = repeat.function, repeat.function.enclave.hints
    for parameter in layout.by_name[function.name].parameters:
        is_name = hints.handle_of(parameter) or hints.is_identity(function.name, parameter)
        if (parameter.is_unchecked and not is_name) or (parameter.buffer and parameter.buffer.deep):
            raise _UnfitError(f"what it reads or writes through '{parameter.name}' is not known")

    names = [call.name for call in layout.ecalls if call.name != function.name]
    assumes = ["its results may stay in untrusted memory for longer"]
    if effects := hints.effects.get(function.name):
        if effects.writes:
            raise _UnfitError(f"the hints say that it writes {', '.join(sorted(effects.writes))}")
        declared = hints.effects
        invalidators = [n for n in names if n not in declared or declared[n].writes & effects.reads]
        assumes.insert(0, "the hints are right about what each call reads and writes")
    else:
        if repeat.invalidators is None:
            raise _UnfitError("its result changes with no other call in between")
        if function.name in changers:
            raise _UnfitError("other calls' results change after it, so it may have effects")
        if len(repeat.distinct_outputs) == 1 and repeat.distinct_outputs <= {
            (c,) for c in _STATUS_CODES
        }:
            raise _UnfitError("it always returns the same status, as a call with effects would")
        # Nothing speaks for a call that never came between two equal results, or is said to write.
        writers = {name for name, declared in hints.effects.items() if declared.writes}
        harmless = repeat.harmless - writers - set(repeat.invalidators)
        invalidators = [name for name in names if name not in harmless]
        assumes[:0] = ["it has no effects", "only the calls in `invalidated_by` change its result"]

    return Memo(
        enabled=bool(effects),
        basis="declared" if effects else "observed",
        function=repeat.place.function,
        file=repeat.place.file,
        line=repeat.place.line,
        assumes=tuple(assumes),
        call=function.name,
        entries=min(1 << (repeat.distinct_inputs - 1).bit_length(), _MAX_ENTRIES),
        invalidated_by=tuple(map(Invalidator, invalidators)),
    )


def _price(analysis: Analysis, repeat: Repeat, memo: Memo) -> Suggestion:
    hits = list(cache_hits(memo, analysis.trace.calls, set()))
    if any(call.outputs() != cached.outputs() for call, cached in hits):
        raise _UnfitError("the trace contradicts it: a cached result would have been stale")
    if len(hits) < max(2, _LEAST_HIT_RATE * repeat.calls):
        raise _UnfitError(f"only {len(hits):,} of {repeat.calls:,} calls would hit the cache")
    return Suggestion(
        replace(memo, transitions_saved=len(hits)),
        f"{memo.call}: a cache of {memo.entries:,} answers {len(hits):,} of {repeat.calls:,} calls",
        len(hits) * analysis.costs.transition_ns - repeat.calls * analysis.costs.cache_lookup_ns,
    )
