"""What the views show of an analysed trace. It is plain data, which JSON can hold."""

import json
from dataclasses import dataclass
from typing import NamedTuple

from callfold.store import Frame

BINS_A_DECADE = 12
PLANNED = 50_000  # the first calls of a long trace; for more, the planner would take minutes


class CallRow(NamedTuple):
    name: str
    kind: str
    calls: int
    failed: int
    median_ns: int | None
    p99_ns: int | None
    max_ns: int | None
    total_ns: int | None
    histogram: list[int]  # bin n starts at 10 ** (n / BINS_A_DECADE) ns


class PatternRow(NamedTuple):
    kind: str
    function: str
    line: int
    calls: list[str]
    title: str
    expression: str
    remarks: list[str]
    wasted_ns: float


class Node(NamedTuple):
    """Of the top-down tree. The file and the line are those of its parent's call to it."""

    parent: int  # an earlier node, or -1
    name: str
    kind: str
    calls: int  # its own
    transitions: int  # at and below it
    file: str
    line: int


class Succession(NamedTuple):
    earlier: str
    later: str
    times: int


class Track(NamedTuple):
    """The calls of one thread at one depth of nesting: a range of the timeline's rows."""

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
    transitions_ns: float  # a prediction
    threads: int
    start_ns: int
    end_ns: int
    planned_ns: int | None  # the start of the last call to plan for, if there are more
    caveats: list[str]
    binaries: list[str]  # what a replay would load
    names: list[str]  # of the timeline's functions
    calls: list[CallRow]
    patterns: list[PatternRow]
    nodes: list[Node]
    successions: list[Succession]  # the most frequent first
    tracks: list[Track]
    places: list[Frame]  # of the timeline's stacks

    def to_json(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def from_json(cls, text: str) -> "Summary":
        data = json.loads(text)
        for key, row in _ROWS.items():
            data[key] = [row(*cells) for cells in data[key]]
        return cls(**data)


_ROWS: dict[str, type] = {
    "calls": CallRow,
    "patterns": PatternRow,
    "nodes": Node,
    "successions": Succession,
    "tracks": Track,
    "places": Frame,
}
