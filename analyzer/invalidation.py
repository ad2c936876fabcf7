"""Finds the calls after which the same inputs give other outputs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from callfold.edl import Field
from callfold.store import Call, Function
from callfold.store.arrays import Ints, Mask
from callfold.store.plan_caches import RESULT, Invalidator
from callfold.store.table import CallTable

_FEW_RULES, _LEAST_CHANGES = 3, 4  # beyond so many rules, the changes for each
_LEAST_VALUES = 3  # fewer results than this may equal some argument by chance


class Calls:
    """Some rows of one ECall. Their objects are made only if their values are asked for."""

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
        """For each, the last row that began before it returned."""
        after = np.searchsorted(self._table.start, self._table.ends(self.rows))
        return np.maximum(after - 1, self.rows)

    @cached_property
    def fields(self) -> dict[str, Field]:
        """Its inputs and its result."""
        signature = self.function.signature
        if signature is None:
            return {}
        inputs = {p.name: p for p in signature.parameters if not p.buffer or p.buffer.inward}
        return inputs | ({RESULT: signature.result} if signature.result else {})

    def values(self, name: str) -> list[object]:
        if name not in self._values:
            field = self.fields[name]
            self._values[name] = [
                call.result if name == RESULT else call.input(field) for call in self.objects
            ]
        return self._values[name]


@dataclass(frozen=True)
class Spans:
    """Each is the time from one call to the next with the same inputs."""

    reader: Calls
    first: Ints  # indexes into its calls
    second: Ints
    changed: Mask

    def met_by(self, writer: Calls, rule: Invalidator) -> Mask:
        """The spans that a call overlaps for which the rule would drop the first one's answer."""
        theirs: Ints = np.zeros(len(writer.rows), np.int64)
        ours: Ints = np.zeros(len(self.first), np.int64)
        if names := compared(rule):
            # Rows with one value get a range of numbers to themselves.
            ids: dict[object, int] = {}
            theirs = np.array([ids.setdefault(v, len(ids)) for v in writer.values(names[1])]) << 32
            ours = np.array([ids.get(v, -1) for v in self.reader.values(names[0])]) << 32
            ours = ours[self.first]
        begun = np.searchsorted(
            np.sort(theirs + writer.rows), ours + self.reader.last_rows[self.second], "right"
        )
        over = np.searchsorted(
            np.sort(theirs + writer.last_rows), ours + self.reader.rows[self.first]
        )
        met: Mask = begun > over
        return met


def compared(rule: Invalidator) -> tuple[str, str] | None:
    """The cached call's field and the invalidator's, which must be equal."""
    return (RESULT, rule.value) if rule.value else rule.key[0] if rule.key else None


def infer_invalidators(
    spans: Spans, writers: Mapping[str, Calls], most: int | None
) -> tuple[Invalidator, ...] | None:
    """Rules that explain every change, and drop few answers in vain. None if there are none."""
    if not spans.changed.any():
        return ()
    met = {Invalidator(name): spans.met_by(own, Invalidator(name)) for name, own in writers.items()}
    met = {rule: mask for rule, mask in met.items() if mask[spans.changed].any()}
    if not met or not np.any(list(met.values()), axis=0)[spans.changed].all():
        return None
    for writer in [writers[rule.call] for rule in met]:
        for rule in _keyed(spans.reader, writer) if len(writer.rows) <= (most or 1 << 31) else ():
            mask = spans.met_by(writer, rule)
            results = spans.reader.values(RESULT) if rule.value else ()
            dropped = {results[at] for at in spans.first[mask & spans.changed]} if results else ()
            if not rule.value or len(dropped) >= _LEAST_VALUES:
                met[rule] = mask

    in_vain = {rule: int((mask & ~spans.changed).sum()) for rule, mask in met.items()}
    chosen: list[Invalidator] = []
    open_ = spans.changed.copy()
    while open_.any():
        explains = {rule: int((mask & open_).sum()) for rule, mask in met.items()}
        # Of two that do as well, the whole one claims less, and the rarer is the likelier cause.
        best = max(
            met,
            key=lambda r: (
                explains[r] / (in_vain[r] + 1),
                -len(writers[r.call].rows),
                not compared(r),
            ),
        )
        chosen.append(best)
        open_ &= ~met[best]
    needed = _needed(chosen, met, spans.changed)
    # In a busy program, some call or other comes before any change.
    if len(needed) > max(_FEW_RULES, spans.changed.sum() / _LEAST_CHANGES):
        return None
    return tuple(sorted(needed, key=lambda rule: rule.call))


def _keyed(reader: Calls, writer: Calls) -> Iterator[Invalidator]:
    for ours, field in reader.fields.items():
        # Where the trace cannot choose, the first wins: so a namesake goes first.
        for theirs, other in sorted(writer.fields.items(), key=lambda named: named[0] != ours):
            if bool(field.buffer) == bool(other.buffer) and len(set(reader.values(ours))) > 1:
                name = writer.function.name
                yield (
                    Invalidator(name, value=theirs)
                    if ours == RESULT
                    else Invalidator(name, key=((ours, theirs),))
                )


def _needed(
    chosen: Sequence[Invalidator], met: Mapping[Invalidator, Mask], changed: Mask
) -> list[Invalidator]:
    """Without those that later choices made needless."""
    kept = list(chosen)
    for rule in chosen:
        others = [met[other] for other in kept if other != rule]
        if others and np.any(others, axis=0)[changed].all():
            kept.remove(rule)
    return kept
