"""Infers the invalidators of an ECall: the calls after which the same inputs give other outputs.

The ECall whose answers would be cached is the *reader*, and every other ECall is a possible
*writer*. An *interval* runs from one call of the reader to the next call with the same inputs. If
the outputs differ, some call in that interval must have changed them.

Each writer gives candidate rules: drop every answer, or only the answers whose argument or result
equals a value of the writer's call. Choosing among them is a set cover, solved greedily. The next
rule is the one that explains the most changed intervals for each unchanged interval in which it
would drop the answer needlessly.

For example, take `get(1)=5 get(2)=7 set(1,6) get(1)=6 get(2)=7`. Both "set drops everything" and
"set drops the answer with its key" explain the change of `get(1)`. The second rule wins, because
it keeps the answer of `get(2)`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from callfold.arrays import Ints, Mask
from callfold.edl import Field
from callfold.store import Call, Function
from callfold.store.plan.caches import RESULT, Invalidator
from callfold.store.trace.call_table import CallTable

# More than _FEW_RULES rules are believed only if there are _MIN_CHANGES_PER_RULE changes for each.
_FEW_RULES, _MIN_CHANGES_PER_RULE = 3, 4
_MIN_RESULTS = 3  # A rule by value must match so many different results, or it may be chance.


class CallRows:
    """Some calls of one ECall, as rows of the table. Their objects are built only on demand."""

    def __init__(self, table: CallTable, function: Function, rows: Ints) -> None:
        self.function = function
        self.rows = rows.astype(np.int64)
        self._table = table
        self._values: dict[str, list[object]] = {}

    @cached_property
    def objects(self) -> list[Call]:
        return self._table.at(self.rows)

    @cached_property
    def last_rows(self) -> Ints:
        """For each call, the last row of the table that began before the call returned."""
        after = np.searchsorted(self._table.start, self._table.ends(self.rows))
        return np.maximum(after - 1, self.rows)

    @cached_property
    def fields(self) -> dict[str, Field]:
        """The ECall's input parameters and its result, by name."""
        signature = self.function.signature
        if signature is None:
            return {}
        inputs = {p.name: p for p in signature.parameters if not p.buffer or p.buffer.inward}
        return inputs | ({RESULT: signature.result} if signature.result else {})

    def values(self, name: str) -> list[object]:
        """Returns the value that one of the `fields` had in each call."""
        if name not in self._values:
            field = self.fields[name]
            self._values[name] = [
                call.result if name == RESULT else call.input(field) for call in self.objects
            ]
        return self._values[name]


@dataclass(frozen=True)
class Intervals:
    """The intervals from each call of a reader to its next call with the same inputs."""

    reader: CallRows
    first: Ints  # for each interval, the index of its first call among the reader's calls
    second: Ints  # likewise, the index of its second call
    changed: Mask  # whether the two calls gave different outputs

    def invalidated_by(self, writer: CallRows, rule: Invalidator) -> Mask:
        """Returns the intervals in which the rule would drop the first call's answer.

        A writer's call counts if it overlaps the interval at all, as another thread's call may.
        """
        writer_base: Ints = np.zeros(len(writer.rows), np.int64)
        reader_base: Ints = np.zeros(len(self.first), np.int64)
        if fields := compared_fields(rule):
            # The id of the compared value goes into the high bits, above the row number. One
            # sorted array then serves all values, and a search counts only calls with the same one.
            reader_field, writer_field = fields
            ids: dict[object, int] = {}
            writer_ids = [ids.setdefault(value, len(ids)) for value in writer.values(writer_field)]
            reader_ids = [ids.get(value, -1) for value in self.reader.values(reader_field)]
            writer_base = np.array(writer_ids) << 32
            reader_base = np.array(reader_ids)[self.first] << 32
        starts = reader_base + self.reader.rows[self.first]
        ends = reader_base + self.reader.last_rows[self.second]
        begun_by_end = np.searchsorted(np.sort(writer_base + writer.rows), ends, "right")
        over_by_start = np.searchsorted(np.sort(writer_base + writer.last_rows), starts)
        overlapped: Mask = begun_by_end > over_by_start
        return overlapped


def compared_fields(rule: Invalidator) -> tuple[str, str] | None:
    """Returns the reader's field and the writer's that a rule compares, or None if it drops all."""
    if rule.value:
        return RESULT, rule.value
    return rule.key[0] if rule.key else None


def infer_invalidators(
    intervals: Intervals, writers: Mapping[str, CallRows], most: int | None
) -> tuple[Invalidator, ...] | None:
    """Returns rules that explain every change, and that drop few answers needlessly.

    Returns None if no believable rules do. A writer with more than `most` calls is not searched
    for keys, since that needs the values of all its calls.
    """
    changed = intervals.changed
    if not changed.any():
        return ()
    drops: dict[Invalidator, Mask] = {}  # the intervals in which each candidate drops the answer
    for name, writer in writers.items():
        mask = intervals.invalidated_by(writer, Invalidator(name))
        if mask[changed].any():
            drops[Invalidator(name)] = mask
    if not _cover(list(drops.values()), changed):
        return None
    for writer in [writers[rule.call] for rule in drops]:
        if most and len(writer.rows) > most:
            continue
        for rule in _keyed_rules(intervals.reader, writer):
            mask = intervals.invalidated_by(writer, rule)
            if not rule.value or _count_results(intervals, mask & changed) >= _MIN_RESULTS:
                drops[rule] = mask

    needless = {rule: int((mask & ~changed).sum()) for rule, mask in drops.items()}
    chosen: list[Invalidator] = []
    unexplained = changed.copy()

    def merit(rule: Invalidator) -> tuple[float, int, bool]:
        explained = int((drops[rule] & unexplained).sum())
        # In a tie, the rarer writer is the likelier cause, and a rule that drops every answer
        # claims less than a rule with a key.
        calls = len(writers[rule.call].rows)
        return explained / (needless[rule] + 1), -calls, not compared_fields(rule)

    while unexplained.any():
        best = max(drops, key=merit)
        chosen.append(best)
        unexplained &= ~drops[best]
    needed = _without_redundant(chosen, drops, changed)
    # In a busy program, some call or other comes before any change. So many rules for few changes
    # are a sign of coincidence.
    if len(needed) > max(_FEW_RULES, changed.sum() / _MIN_CHANGES_PER_RULE):
        return None
    return tuple(sorted(needed, key=lambda rule: rule.call))


def _cover(masks: list[Mask], changed: Mask) -> bool:
    """Returns whether every changed interval is in at least one of the masks."""
    return bool(masks) and bool(np.any(masks, axis=0)[changed].all())


def _count_results(intervals: Intervals, selected: Mask) -> int:
    """Counts the different results with which the selected intervals begin."""
    results = intervals.reader.values(RESULT)
    return len({results[at] for at in intervals.first[selected]})


def _keyed_rules(reader: CallRows, writer: CallRows) -> Iterator[Invalidator]:
    """Yields a rule for each varying field of the reader and each comparable field of a writer."""
    call = writer.function.name
    for reader_name, reader_field in reader.fields.items():
        # If the trace cannot tell two rules apart, the earlier one wins. So a field with the same
        # name goes first.
        for writer_name in sorted(writer.fields, key=lambda name: name != reader_name):
            is_comparable = bool(reader_field.buffer) == bool(writer.fields[writer_name].buffer)
            if is_comparable and len(set(reader.values(reader_name))) > 1:
                if reader_name == RESULT:
                    yield Invalidator(call, value=writer_name)
                else:
                    yield Invalidator(call, key=((reader_name, writer_name),))


def _without_redundant(
    chosen: Sequence[Invalidator], drops: Mapping[Invalidator, Mask], changed: Mask
) -> list[Invalidator]:
    """Removes each rule whose changes the remaining rules explain as well."""
    kept = list(chosen)
    for rule in chosen:
        if _cover([drops[other] for other in kept if other != rule], changed):
            kept.remove(rule)
    return kept
