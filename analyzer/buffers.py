"""What the bridges copy: its cost, and the buffers that are too large or go the wrong way."""

from collections.abc import Iterator
from dataclasses import dataclass

from callfold.analyzer.costs import Costs
from callfold.analyzer.patterns import Pattern
from callfold.analyzer.places import Places
from callfold.edl import Buffer, Field
from callfold.store import Call, Frame, Function
from callfold.store.arrays import spread
from callfold.store.table import CallTable

_LEAST_CALLS = 4
_LEAST_EXAMINED = 200
_MOSTLY_EMPTY = 0.25
_LEAST_WASTE = 0.05  # of a transition, for each call


@dataclass(frozen=True)
class BufferUse:
    """One parameter. Sizes are means over the examined calls that passed a buffer."""

    function: Function
    parameter: Field
    buffer: Buffer
    place: Frame
    calls: float  # that passed one; an estimate if not all were examined
    examined: int
    size: float
    used: float  # up to the last byte that is not zero
    most_used: int
    mostly_empty: int
    ever_read: bool  # it held something when the callee got it
    ever_written: bool

    def cost_ns(self, costs: Costs) -> float:
        kind, buffer = self.function.kind, self.buffer
        return self.calls * costs.copy_ns(kind, buffer.inward, buffer.outward, self.size)

    @property
    def direction(self) -> str:
        return ", ".join(["in"] * self.buffer.inward + ["out"] * self.buffer.outward)

    @property
    def needed_direction(self) -> str:
        if self.buffer.inward and self.buffer.outward and self.ever_read != self.ever_written:
            return "in" if self.ever_read else "out"
        return self.direction


def buffer_uses(table: CallTable, places: Places, most: int | None) -> Iterator[BufferUse]:
    """`most` bounds the calls whose values are read."""
    copying = {
        function: copied
        for function in table.by_function
        if function.signature
        and (copied := [p for p in function.signature.parameters if p.buffer and p.buffer.copied])
    }
    for function, parameters in copying.items():
        rows = table.by_function[function]
        rows = rows[table.status[rows] == 0]
        calls = table.at(spread(rows, most and max(most // (16 * len(copying)), _LEAST_EXAMINED)))
        for parameter in parameters if calls else ():
            if use := _use(function, parameter, calls, len(rows) / len(calls), places.usual(rows)):
                yield use


def _use(
    function: Function, parameter: Field, calls: list[Call], scale: float, place: Frame
) -> BufferUse | None:
    assert parameter.buffer
    sizes, used, ever_read, ever_written = [], [], False, False
    for call in calls:
        before, after = (call.contents(parameter, after=moment) for moment in (False, True))
        if seen := [contents for contents in (before, after) if contents]:
            sizes.append(seen[0].size)
            used.append(max(contents.used for contents in seen))
            ever_read |= bool(before and before.used)
            ever_written |= bool(after and after.identity != (before and before.identity))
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
    least = use.calls * costs.copy_ns(kind, "in" in needed, "out" in needed, size)
    wasted = use.cost_ns(costs) - least
    if use.examined < _LEAST_CALLS or wasted < _LEAST_WASTE * use.calls * costs.crossing_ns(kind):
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
