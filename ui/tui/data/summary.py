"""What the views show of an analysed trace, as plain data that the cache stores as JSON."""

import json
from dataclasses import dataclass
from typing import NamedTuple

from callfold.store import Frame
from callfold.ui.report.memory_figures import Curve, MemoryFigures

BINS_A_DECADE = 12  # A latency histogram has this many bins for each power of ten.
PLANNED = 50_000  # The planner gets only this many first calls, since more would take minutes.


class CallRow(NamedTuple):
    name: str
    kind: str
    calls: int
    failed: int
    median_ns: int | None
    p99_ns: int | None
    max_ns: int | None
    total_ns: int | None
    histogram: list[int]  # Bin n starts at 10 ** (n / BINS_A_DECADE) ns.


class PatternRow(NamedTuple):
    kind: str
    function: str
    line: int
    calls: list[str]
    title: str
    expression: str
    remarks: list[str]
    wasted_ns: float


class TreeRow(NamedTuple):
    """A node of the top-down call tree. `file` and `line` say where its parent calls it."""

    parent: int  # the index of an earlier row, or -1 for a root
    name: str
    kind: str
    calls: int  # how often this ECall or OCall was made here; 0 for a function
    transitions: int  # the transitions of this node and of all below it
    file: str
    line: int


class Succession(NamedTuple):
    """Says how often a call of `later` directly followed a call of `earlier`, as its sibling."""

    earlier: str
    later: str
    times: int


class Track(NamedTuple):
    """The calls of one thread at one depth of nesting. They are rows `first:end` of `Tracks`."""

    thread: str
    depth: int
    first: int
    end: int


@dataclass(frozen=True)
class Summary:
    command: list[str]
    backend: str
    cost_model: str
    transitions: int
    transitions_ns: float  # the predicted time in transitions
    threads: int
    start_ns: int
    end_ns: int
    planned_ns: int | None  # when call number `PLANNED` starts; None if no call follows it
    caveats: list[str]
    binaries: list[str]  # the enclaves and uRTS libraries that a replay would load
    names: list[str]  # the names of the calls, indexed by `Tracks.function`
    calls: list[CallRow]
    patterns: list[PatternRow]
    nodes: list[TreeRow]
    successions: list[Succession]  # the most frequent first
    tracks: list[Track]
    places: list[Frame]  # the source lines of the calls, indexed by `Tracks.stack`
    memory: MemoryFigures

    def to_json(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def from_json(cls, text: str) -> "Summary":
        data = json.loads(text)
        for key, row in _ROW_TYPES.items():
            data[key] = [row(*cells) for cells in data[key]]
        memory = MemoryFigures(*data["memory"])
        data["memory"] = memory._replace(curves=[Curve(*cells) for cells in memory.curves])
        return cls(**data)


_ROW_TYPES: dict[str, type] = {
    "calls": CallRow,
    "patterns": PatternRow,
    "nodes": TreeRow,
    "successions": Succession,
    "tracks": Track,
    "places": Frame,
}
