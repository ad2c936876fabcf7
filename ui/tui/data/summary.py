"""What the views show of an analysed trace, as plain data that the cache stores as JSON."""

import json
from dataclasses import astuple, dataclass
from typing import NamedTuple

from callfold.analyzer.metrics.requests import Request
from callfold.store import Frame
from callfold.ui.graph.call_tree import Route, RouteStep
from callfold.ui.report.memory_figures import Curve, MemoryFigures

BINS_A_DECADE = 12  # A latency histogram has this many bins for each power of ten.
_FIRST_LINES = 8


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
    place: Frame
    calls: list[str]
    title: str
    code: list[str]  # the lines of its pseudo-code
    remarks: list[str]
    transitions: int
    wasted_ns: float
    routes: list[int]  # those of its calls, as indexes into `Summary.routes`

    @property
    def first_lines(self) -> list[str]:
        """As much of its pseudo-code as fits in a list of several patterns."""
        hidden = len(self.code) - _FIRST_LINES
        return [*self.code[:_FIRST_LINES], f"… {hidden} more lines"] if hidden > 1 else self.code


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
    """The counts of a trace. They are quick to make, unlike its patterns and suggestions."""

    command: list[str]
    backend: str
    cost_model: str
    transitions: int
    cost_ns: float  # the predicted time in transitions and copies
    cost: str  # that time and its share of the run, in words
    threads: int
    start_ns: int
    end_ns: int
    caveats: list[str]
    binaries: list[str]  # the enclaves and uRTS libraries that a replay would load
    names: list[str]  # the names of the calls, indexed by `Tracks.function`
    calls: list[CallRow]
    requests: list[Request]
    routes: list[Route]  # indexed by `Tracks.route`
    places: list[Frame]  # for each route, the line of the program that makes its call
    successions: list[Succession]  # the most frequent first
    tracks: list[Track]
    memory: MemoryFigures

    def to_json(self) -> str:
        steps: dict[RouteStep, int] = {}  # Most routes share most of their steps.
        routes = [
            ([steps.setdefault(step, len(steps)) for step in route.steps], route.transitions)
            for route in self.routes
        ]
        packed = {"routes": routes, "steps": [*steps], "requests": [*map(astuple, self.requests)]}
        return json.dumps(vars(self) | packed)

    @classmethod
    def from_json(cls, text: str) -> "Summary":
        data = json.loads(text)
        for key, row in _ROW_TYPES.items():
            data[key] = [row(*cells) for cells in data[key]]
        steps = data.pop("steps")
        data["routes"] = [Route(tuple(steps[at] for at in own), n) for own, n in data["routes"]]
        memory = MemoryFigures(*data["memory"])
        data["memory"] = memory._replace(curves=[Curve(*cells) for cells in memory.curves])
        return cls(**data)


def patterns_from_json(text: str) -> list[PatternRow]:
    return [PatternRow(kind, Frame(*place), *rest) for kind, place, *rest in json.loads(text)]


_ROW_TYPES: dict[str, type] = {
    "calls": CallRow,
    "requests": Request,
    "steps": RouteStep,
    "successions": Succession,
    "tracks": Track,
    "places": Frame,
}
