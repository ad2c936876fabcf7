"""Finds ECalls that give the same outputs for the same inputs, and what makes that stop."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from callfold.analyzer.costs import Costs
from callfold.analyzer.hit_rates import Lookup, hit_rates, lookups_of
from callfold.analyzer.invalidation import Calls, Spans, infer_invalidators
from callfold.analyzer.patterns import Pattern
from callfold.analyzer.places import Places
from callfold.edl.effects import split_piece
from callfold.store import Frame, Function
from callfold.store.arrays import Ints, looked_up
from callfold.store.plan_caches import RESULT, Invalidator
from callfold.store.table import NONE, CallTable

_LEAST_HITS, _LEAST_HIT_RATE = 8, 0.1
_LEAST_EXAMINED = 2000
_STATUS_CODES = {(0,), (1,), (0xFFFFFFFF,)}


@dataclass(frozen=True)
class Repeat:
    function: Function
    place: Frame  # where it is called most
    calls: int
    examined: int  # the rest is of these: all that a cache could answer, or one stretch of them
    repeated: int  # had the inputs of an earlier one
    unchanged: int  # and its outputs
    distinct_outputs: frozenset[object]
    # One of these came before each change of outputs; None if some change has no explanation.
    invalidators: tuple[Invalidator, ...] | None
    harmless: frozenset[str]  # the ECalls that were seen to leave a result as it was
    lookups: list[Lookup]  # what a cache would meet; empty without invalidators

    @property
    def only_gives_a_status(self) -> bool:
        """As a call that is made for its effects would."""
        return len(self.distinct_outputs) == 1 and self.distinct_outputs <= _STATUS_CODES


def find_repeats(table: CallTable, places: Places, most: int | None) -> Iterator[Repeat]:
    """`most` bounds the calls whose values are read."""
    cacheable = (table.status == 0) & (table.parent_id == NONE)
    # A call that made OCalls did more than return a value.
    parents = table.parent[table.where(lambda f: f.kind == "ocall" and not f.synchronises)]
    cacheable[parents[parents != NONE]] = False
    ecalls = {f: rows for f, rows in table.by_function.items() if f.kind == "ecall"}
    givers = [function for function in ecalls if function.has_outputs]
    for function in givers:
        rows = ecalls[function][looked_up(cacheable, ecalls[function])]
        limit = most and max(most // (2 * len(givers)), _LEAST_EXAMINED)
        if limit and len(rows) > limit:
            rows = rows[(len(rows) - limit) // 2 :][:limit]
        reader = Calls(table, function, rows)
        inputs: dict[object, int] = {}
        keys = [
            inputs.setdefault((call.function.enclave, call.inputs()), len(inputs))
            for call in reader.objects
        ]
        if len(keys) - len(inputs) < 2:
            continue
        outputs = [call.outputs() for call in reader.objects]
        spans = _spans(reader, keys, outputs)
        if (unchanged := int((~spans.changed).sum())) < 2:
            continue
        others = (f for f in ecalls if f.enclave.identity == function.enclave.identity)
        during = {f: _during(ecalls[f], reader) for f in others if f is not function}
        writers = {f.name: Calls(table, f, own) for f, own in during.items() if len(own)}
        suspects = {name: own for name, own in writers.items() if _may_change(function, name)}
        rules = infer_invalidators(spans, suspects, limit) or infer_invalidators(
            spans, writers, limit
        )
        yield Repeat(
            function,
            places.usual(ecalls[function]),
            calls=len(ecalls[function]),
            examined=len(keys),
            repeated=len(spans.changed),
            unchanged=unchanged,
            distinct_outputs=frozenset(outputs),
            invalidators=rules,
            harmless=frozenset(
                name
                for name, writer in writers.items()
                if spans.met_by(writer, Invalidator(name))[~spans.changed].any()
            ),
            lookups=[] if rules is None else lookups_of(reader, keys, rules, writers),
        )


def _may_change(reader: Function, writer: str) -> bool:
    """Of calls that always come together, only the hints can say which one is the cause."""
    ours, theirs = map(reader.enclave.hints.effects.get, (reader.name, writer))
    if not (ours and theirs):
        return not theirs or bool(theirs.writes)
    written, read = ({split_piece(p)[0] for p in pieces} for pieces in (theirs.writes, ours.reads))
    return not written.isdisjoint(read)


def _spans(reader: Calls, keys: list[int], outputs: Sequence[object]) -> Spans:
    order = np.argsort(keys, kind="stable")
    same = np.diff(np.array(keys)[order]) == 0
    first, second = order[:-1][same], order[1:][same]
    pairs = zip(first.tolist(), second.tolist(), strict=True)
    return Spans(reader, first, second, np.array([outputs[a] != outputs[b] for a, b in pairs]))


def _during(rows: Ints, reader: Calls) -> Ints:
    """With a few before, which other threads may not have finished."""
    low, high = np.searchsorted(
        rows, np.array([reader.rows[0], reader.last_rows.max() + 1], rows.dtype)
    )
    return rows[max(low - 64, 0) : high]


def repeat_patterns(repeats: Sequence[Repeat], costs: Costs) -> Iterator[Pattern]:
    """Those that a cache could answer, and that show no sign of having effects."""
    changers = {rule.call for repeat in repeats for rule in repeat.invalidators or ()}
    for repeat in repeats:
        name, rules = repeat.function.name, repeat.invalidators
        declared = repeat.function.enclave.hints.effects.get(name)
        suspect = declared.writes if declared else name in changers or repeat.only_gives_a_status
        if rules is None or suspect:
            continue
        by_size = hit_rates(repeat.lookups)
        if (rate := by_size[-1].lru) < max(_LEAST_HIT_RATE, _LEAST_HITS / repeat.examined):
            continue
        shown = [r for r in by_size[-3:] if r.fifo or r.lru]
        rates = (f"{r.entries:,}: {r.fifo:.0%} FIFO, {r.lru:.0%} LRU" for r in shown)
        yield Pattern(
            kind="repeat",
            place=repeat.place,
            calls=[name],
            expression=f"( {name} )ⁿ",
            formula="n",
            variables={"n": (repeat.calls, repeat.calls)},
            instances=repeat.repeated,
            agreeing=repeat.unchanged,
            agreement="calls with earlier inputs gave the earlier outputs",
            transitions=repeat.calls,
            wasted_ns=rate * repeat.calls * costs.ecall_ns,
            remarks=[
                f"invalidated by {'; '.join(map(_in_words, rules)) or 'no call in this trace'}",
                f"hits by a cache's entries: {'; '.join(rates)}",
            ],
            details={
                "examined": repeat.examined,
                "invalidators": list(map(_as_data, rules)),
                "hit_rates": [rate._asdict() for rate in by_size],
            },
        )


def _in_words(rule: Invalidator) -> str:
    ours, theirs = rule.key[0] if rule.key else (RESULT, rule.value)
    if not theirs:
        return f"{rule.call}, whole"
    its = "its result" if theirs == RESULT else f"its {theirs}"
    return f"{rule.call}, by key ({ours} = {its})" if rule.key else f"{rule.call}, by value ({its})"


def _as_data(rule: Invalidator) -> dict[str, object]:
    by = "key" if rule.key else "value" if rule.value else "whole"
    return {"call": rule.call, "by": by, "key": dict(rule.key) or None, "value": rule.value or None}
