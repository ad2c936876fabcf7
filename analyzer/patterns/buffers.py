"""Prices the bridges' copies, and finds buffers that are too large or have the wrong direction."""

from collections.abc import Iterator
from dataclasses import dataclass

from callfold.analyzer.metrics.costs import Costs
from callfold.analyzer.patterns.pattern import Pattern
from callfold.analyzer.structure.source_places import SourcePlaces
from callfold.arrays import spread
from callfold.edl import Buffer, Field
from callfold.store import Call, Frame, Function
from callfold.store.trace.call_table import CallTable

_MIN_CALLS = 4
_MIN_EXAMINED = 200
_MOSTLY_EMPTY = 0.25  # A buffer is mostly empty if a call uses at most this share of it.
_MIN_WASTE = 0.05  # A pattern must waste this share of a transition's cost in each call.


@dataclass(frozen=True)
class BufferUse:
    """How the calls of one function use one of its buffer parameters."""

    function: Function
    parameter: Field
    buffer: Buffer
    place: Frame
    calls: float  # the calls that passed a buffer; an estimate if not all were examined
    examined: int  # the examined calls that passed a buffer, which the fields below describe
    size: float  # the mean size in bytes
    used: float  # the mean number of bytes up to the last byte that is not zero
    most_used: int
    mostly_empty: int  # the number of calls in which the buffer was mostly empty
    ever_read: bool  # whether the buffer ever held something when the callee got it
    ever_written: bool

    def cost_ns(self, costs: Costs) -> float:
        kind, buffer = self.function.kind, self.buffer
        return self.calls * costs.copy_ns(kind, buffer.inward, buffer.outward, self.size)

    @property
    def direction(self) -> str:
        directions = {"in": self.buffer.inward, "out": self.buffer.outward}
        return ", ".join(name for name, is_copied in directions.items() if is_copied)

    @property
    def needed_direction(self) -> str:
        if self.buffer.inward and self.buffer.outward and self.ever_read != self.ever_written:
            return "in" if self.ever_read else "out"
        return self.direction


def buffer_uses(table: CallTable, places: SourcePlaces, most: int | None) -> Iterator[BufferUse]:
    """Yields the use of each buffer that a bridge copies. `most` limits the calls that are read."""
    copying = {
        function: copied
        for function in table.by_function
        if function.signature
        and (copied := [p for p in function.signature.parameters if p.buffer and p.buffer.copied])
    }
    for function, parameters in copying.items():
        rows = table.by_function[function]
        rows = rows[table.status[rows] == 0]
        limit = max(most // (16 * len(copying)), _MIN_EXAMINED) if most else None
        calls = table.at(spread(rows, limit))
        if not calls:
            continue
        for parameter in parameters:
            if use := _use(
                function, parameter, calls, len(rows) / len(calls), places.usual_place(rows)
            ):
                yield use


def _use(
    function: Function, parameter: Field, calls: list[Call], scale: float, place: Frame
) -> BufferUse | None:
    assert parameter.buffer
    sizes, used, ever_read, ever_written = [], [], False, False
    for call in calls:
        before, after = call.contents(parameter, after=False), call.contents(parameter, after=True)
        if seen := [contents for contents in (before, after) if contents]:
            sizes.append(seen[0].size)
            used.append(max(contents.used for contents in seen))
            ever_read |= bool(before and before.used)
            if after and (not before or after.identity != before.identity):
                ever_written = True
    if not sizes:
        return None
    return BufferUse(
        function,
        parameter,
        parameter.buffer,
        place,
        calls=len(sizes) * scale,
        examined=len(sizes),
        size=sum(sizes) / len(sizes),
        used=sum(used) / len(used),
        most_used=max(used),
        mostly_empty=sum(u <= _MOSTLY_EMPTY * size for u, size in zip(used, sizes, strict=True)),
        ever_read=ever_read,
        ever_written=ever_written,
    )


def buffer_pattern(use: BufferUse, costs: Costs) -> Pattern | None:
    is_oversized = use.mostly_empty * 2 >= use.examined
    needed, kind = use.needed_direction, use.function.kind
    size = use.used if is_oversized else use.size
    needed_ns = use.calls * costs.copy_ns(kind, "in" in needed, "out" in needed, size)
    wasted = use.cost_ns(costs) - needed_ns
    if use.examined < _MIN_CALLS or wasted < _MIN_WASTE * use.calls * costs.crossing_ns(kind):
        return None
    name = use.parameter.name
    remarks = [
        f"{name} is copied as {use.size:,.0f} bytes, and holds {use.used:,.0f} on average and "
        f"{use.most_used:,} at most"
    ]
    if needed != use.direction:
        why = "the callee never changes it" if needed == "in" else "it always goes in empty"
        remarks.append(f"{why}, so [{needed}] would do")
    return Pattern(
        kind="oversized-buffer",
        place=use.place,
        calls=[use.function.name],
        expression=f"{use.function.name}([{use.direction}] {name})",
        formula="1",
        instances=use.examined,
        agreeing=use.mostly_empty if is_oversized else use.examined,
        agreement="used at most a quarter of it" if is_oversized else "used it one way only",
        transitions=round(use.calls),
        wasted_ns=wasted,
        remarks=remarks,
        details={
            "parameter": name,
            "bytes_copied": round(use.calls * use.size),
            "bytes_used": round(use.calls * use.used),
            "most_used": use.most_used,
            "direction": use.direction,
            "needed_direction": needed,
        },
    )
