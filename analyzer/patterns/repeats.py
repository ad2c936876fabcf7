"""Finds the calls that give the same outputs for the same inputs, and their invalidators."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from callfold.analyzer.dataflow.hit_rates import Lookup, hit_rates, lookups_of
from callfold.analyzer.dataflow.invalidation import (
    CallRows,
    Intervals,
    compared_fields,
    infer_invalidators,
)
from callfold.analyzer.metrics.costs import Costs
from callfold.analyzer.patterns.pattern import Pattern
from callfold.analyzer.structure.source_places import SourcePlaces
from callfold.arrays import Ints, looked_up
from callfold.edl.hints.effect_hints import split_piece
from callfold.store import Frame, Function
from callfold.store.plan.caches import RESULT, Invalidator
from callfold.store.trace.call_table import NONE, CallTable

_MIN_HITS, _MIN_HIT_RATE = 8, 0.1
_MIN_EXAMINED = 2000
_STATUS_CODES = {(0,), (1,), (0xFFFFFFFF,)}


@dataclass(frozen=True)
class Repeat:
    """An ECall or an OCall that was called with the same inputs more than once."""

    function: Function
    place: Frame  # where the call is made most often
    calls: int
    # The fields below describe the examined calls. Those are all the calls that a cache could
    # answer or, in a long trace, a consecutive range from the middle of them.
    examined: int
    repeated: int  # the calls that had the inputs of an earlier call
    unchanged: int  # the repeated calls that also gave the same outputs as the time before
    distinct_outputs: frozenset[object]
    # One of these came before each change of outputs; None if some change has no explanation.
    invalidators: tuple[Invalidator, ...] | None
    unaffected_by: frozenset[str]  # the ECalls that were seen to leave an answer unchanged
    lookups: list[Lookup]  # the calls as a cache would see them; empty if `invalidators` is None

    @property
    def only_gives_a_status(self) -> bool:
        """Whether the only output is always 0, 1 or -1, as in a call made for its effects."""
        return len(self.distinct_outputs) == 1 and self.distinct_outputs <= _STATUS_CODES


def ecall_readers(table: CallTable) -> list[Function]:
    return [f for f in table.by_function if f.kind == "ecall" and f.has_outputs]


def find_repeats(
    table: CallTable, readers: Collection[Function], places: SourcePlaces, most: int | None
) -> Iterator[Repeat]:
    """Yields each of `readers` that repeated an answer at least twice.

    Its invalidators are sought among the calls of its own kind. `most` limits the calls read.
    """
    if not readers:
        return
    is_ocall = table.where(lambda f: f.kind == "ocall")
    cacheable = (table.status == 0) & ((table.parent_id == NONE) | is_ocall)
    # A call that made other calls did more than return a value.
    parents = table.parent[table.where(lambda f: not f.synchronises) & (table.parent != NONE)]
    cacheable[parents] = False
    for function in readers:
        alike = {f: rows for f, rows in table.by_function.items() if f.kind == function.kind}
        rows = alike[function][looked_up(cacheable, alike[function])]
        limit = max(most // (2 * len(readers)), _MIN_EXAMINED) if most else None
        if limit and len(rows) > limit:
            rows = rows[(len(rows) - limit) // 2 :][:limit]
        reader = CallRows(table, function, rows)
        inputs: dict[object, int] = {}
        keys = [
            inputs.setdefault((call.function.enclave, call.inputs()), len(inputs))
            for call in reader.objects
        ]
        if len(keys) - len(inputs) < 2:
            continue
        outputs = [call.outputs() for call in reader.objects]
        intervals = _intervals(reader, keys, outputs)
        if (unchanged := int((~intervals.changed).sum())) < 2:
            continue
        others = (f for f in alike if f.enclave.identity == function.enclave.identity)
        during = {f: _during(alike[f], reader) for f in others if f is not function}
        writers = {f.name: CallRows(table, f, own) for f, own in during.items() if len(own)}
        suspects = {name: own for name, own in writers.items() if _may_change(function, name)}
        rules = infer_invalidators(intervals, suspects, limit)
        if rules is None:  # The writers that the hints allow do not explain the changes.
            rules = infer_invalidators(intervals, writers, limit)
        yield Repeat(
            function,
            places.usual_place(alike[function]),
            calls=len(alike[function]),
            examined=len(keys),
            repeated=len(intervals.changed),
            unchanged=unchanged,
            distinct_outputs=frozenset(outputs),
            invalidators=rules,
            unaffected_by=frozenset(
                name
                for name, writer in writers.items()
                if intervals.invalidated_by(writer, Invalidator(name))[~intervals.changed].any()
            ),
            lookups=[] if rules is None else lookups_of(reader, keys, rules, writers),
        )


def _may_change(reader: Function, writer: str) -> bool:
    """Returns whether the hints allow that `writer` changes something that `reader` reads.

    If several calls always come together, only the hints can say which of them causes a change.
    """
    effects = reader.enclave.hints.effects
    reader_effects, writer_effects = effects.get(reader.name), effects.get(writer)
    if not writer_effects:
        return True
    if not reader_effects:
        return bool(writer_effects.writes)
    written = {split_piece(state)[0] for state in writer_effects.writes}
    read = {split_piece(state)[0] for state in reader_effects.reads}
    return not written.isdisjoint(read)


def _intervals(reader: CallRows, keys: list[int], outputs: Sequence[object]) -> Intervals:
    order = np.argsort(keys, kind="stable")
    same = np.diff(np.array(keys)[order]) == 0
    first, second = order[:-1][same], order[1:][same]
    pairs = zip(first.tolist(), second.tolist(), strict=True)
    return Intervals(reader, first, second, np.array([outputs[a] != outputs[b] for a, b in pairs]))


def _during(rows: Ints, reader: CallRows) -> Ints:
    """Returns the rows that began during the reader's examined calls, or shortly before them.

    The earlier rows are included because other threads may still have been running those calls.
    """
    low, high = np.searchsorted(
        rows, np.array([reader.rows[0], reader.last_rows.max() + 1], rows.dtype)
    )
    return rows[max(low - 64, 0) : high]


def repeat_patterns(repeats: Sequence[Repeat], costs: Costs) -> Iterator[Pattern]:
    """Yields a pattern for each repeat that is worth caching, and that seems to have no effects."""
    invalidators = {rule.call for repeat in repeats for rule in repeat.invalidators or ()}
    for repeat in repeats:
        name, rules = repeat.function.name, repeat.invalidators
        declared = repeat.function.enclave.hints.effects.get(name)
        if declared:
            has_effects = bool(declared.writes)
        else:
            has_effects = name in invalidators or repeat.only_gives_a_status
        if rules is None or has_effects:
            continue
        by_size = hit_rates(repeat.lookups)
        if (rate := by_size[-1].lru) < max(_MIN_HIT_RATE, _MIN_HITS / repeat.examined):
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
            removable=round(rate * repeat.calls),
            wasted_ns=rate * repeat.calls * costs.crossing_ns(repeat.function.kind),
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
    if not (fields := compared_fields(rule)):
        return f"{rule.call}, whole"
    reader_field, writer_field = fields
    its = "its result" if writer_field == RESULT else f"its {writer_field}"
    if rule.key:
        return f"{rule.call}, by key ({reader_field} = {its})"
    return f"{rule.call}, by value ({its})"


def _as_data(rule: Invalidator) -> dict[str, object]:
    if rule.key:
        by = "key"
    elif rule.value:
        by = "value"
    else:
        by = "whole"
    return {"call": rule.call, "by": by, "key": dict(rule.key) or None, "value": rule.value or None}
