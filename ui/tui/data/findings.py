"""All that the browser knows of a trace so far, and which of it belongs to one place."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from callfold.analyzer.metrics.requests import Request
from callfold.store import Frame
from callfold.ui.graph.call_tree import RouteStep, TreeBranch
from callfold.ui.tui.data.choices import Choice, Choices, Json
from callfold.ui.tui.data.replays import Replay, rules_of
from callfold.ui.tui.data.summary import PatternRow, Summary


class RowPlace(NamedTuple):
    """What a row of any view stands for: some calls, and the line of source to show for them."""

    name: str
    frame: Frame
    routes: Sequence[int]  # indexes into `Summary.routes`, the heaviest first
    transitions: int


@dataclass
class Findings:
    summary: Summary
    patterns: list[PatternRow] = field(default_factory=list)
    choices: Choices = field(default_factory=Choices)
    # These two are shown in place of an empty list.
    why_no_patterns: str = "Looking for patterns …"
    why_no_choices: str = "Looking for suggestions …"
    # This says why the suggestions are not yet those of `callfold suggest`, if they are not.
    why_provisional: str = ""
    replay: Replay | None = None  # the latest replay of the suggestions that were on
    timings: dict[Hashable, Replay] = field(default_factory=dict)  # of single ones, by `rules_of`
    _routes_by_rules: dict[Hashable, list[int]] = field(default_factory=dict, init=False)

    @cached_property
    def call_sites(self) -> list[RowPlace]:
        """Each ECall or OCall at each line that makes it, the heaviest first."""
        sites: dict[tuple[str, Frame], list[int]] = defaultdict(list)
        for index, frame in enumerate(self.summary.places):
            sites[self.call_of(index).name, frame].append(index)
        places = (self._place(name, routes, frame) for (name, frame), routes in sites.items())
        return sorted(places, key=lambda place: -place.transitions)

    def call_of(self, route: int) -> RouteStep:
        return self.summary.routes[route].steps[-1]

    def place_of_route(self, route: int) -> RowPlace:
        return next(site for site in self.call_sites if route in site.routes)

    def place_of_call(self, name: str) -> RowPlace:
        return self._place(name, self._routes_to({name}))

    def place_of_request(self, request: Request) -> RowPlace:
        """The line is the one in the handler that leads to the most transitions."""
        lines, routes = Counter[Frame](), []
        for index, (steps, transitions) in enumerate(self.summary.routes):
            if step := next((step for step in steps if step.name == request.handler), None):
                lines[step.frame] += transitions
                routes.append(index)
        frame = lines.most_common(1)[0][0] if lines and not request.is_ecall else None
        return self._place(request.handler, routes, frame)._replace(transitions=request.transitions)

    def place_of_branch(self, branch: TreeBranch) -> RowPlace:
        """A chain that ends in a call shows where that is made. Any other shows its last line."""
        step = branch.steps[-1]
        routes = branch.routes
        own = [route for route in routes if self.call_of(route).name == step.name]
        frame = self._heaviest_line(own) if step.kind != "function" and own else step.frame
        return RowPlace(step.name, frame, routes, branch.transitions)

    def place_of_pattern(self, pattern: PatternRow) -> RowPlace:
        place = self._place(pattern.kind, pattern.routes, pattern.place)
        return place._replace(transitions=pattern.transitions)

    def place_of_choice(self, choice: Choice) -> RowPlace:
        return self._place(choice.kind, self._routes_of(choice), choice.place)

    def patterns_at(self, place: RowPlace) -> list[PatternRow]:
        """Returns the patterns that have calls of the place, those that fit it best first."""
        own = set(place.routes)

        def fit(pattern: PatternRow) -> tuple[bool, float]:
            is_the_place = (pattern.kind, pattern.place) == (place.name, place.frame)
            both, either = own.intersection(pattern.routes), own.union(pattern.routes)
            return is_the_place, self._transitions(both) / max(self._transitions(either), 1)

        found = (pattern for pattern in self.patterns if not own.isdisjoint(pattern.routes))
        return sorted(found, key=fit, reverse=True)

    def choices_at(self, place: RowPlace) -> list[Choice]:
        """Returns the suggestions for calls of the place, those that may save most there first."""
        own = set(place.routes)
        most: list[tuple[int, Choice]] = []
        for choice in self.choices.ranked:
            if routes := own.intersection(self._routes_of(choice)):
                saved = choice.crossings or max(choice.transitions, choice.transitions_alone)
                most.append((min(self._transitions(routes), saved), choice))
        return [choice for _, choice in sorted(most, key=lambda pair: -pair[0])]

    def _routes_to(self, calls: Collection[str]) -> list[int]:
        return [n for n, route in enumerate(self.summary.routes) if route.steps[-1].name in calls]

    def _routes_of(self, choice: Choice) -> list[int]:
        key = rules_of(choice)
        if key not in self._routes_by_rules:
            self._routes_by_rules[key] = self._find_routes(choice)
        return self._routes_by_rules[key]

    def _find_routes(self, choice: Choice) -> list[int]:
        """A bundle takes the calls at its own lines, and a prefetch those nearest to its trigger.
        Any other rewrite takes its calls wherever they are made."""
        keys, function = choice.rewrite or {}, choice.place.function
        if choice.kind == "prefetch" and keys:
            triggers = self._routes_to({keys["after"]})
            getters = (self._routes_to({name}) for name in choice.calls if name != keys["after"])
            return [*triggers, *(n for own in getters for n in self._nearest(own, triggers))]
        routes, lines = self._routes_to(choice.calls), set(_lines(keys.get("steps", ())))
        if choice.kind != "bundle" or not function:
            return routes

        def is_own(step: RouteStep) -> bool:
            return step.name == function and (step.line in lines or not any(lines))

        return [route for route in routes if any(map(is_own, self.summary.routes[route].steps))]

    def _nearest(self, routes: Iterable[int], others: Iterable[int]) -> set[int]:
        """Returns the routes that share the most callers with one of the `others`."""

        def beginnings(route: int) -> Iterator[tuple[str, ...]]:
            names = tuple(step.name for step in self.summary.routes[route].steps)
            return (names[:length] for length in reversed(range(len(names))))

        below: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for route in routes:
            for beginning in beginnings(route):
                below[beginning].append(route)
        shared = {next(filter(below.__contains__, beginnings(other)), ()) for other in others}
        return {route for beginning in shared for route in below[beginning]}

    def _place(self, name: str, routes: Iterable[int], frame: Frame | None = None) -> RowPlace:
        ranked = sorted(routes, key=lambda route: -self.summary.routes[route].transitions)
        line = frame if frame and frame.function else self._heaviest_line(ranked)
        return RowPlace(name, line, ranked, self._transitions(ranked))

    def _heaviest_line(self, routes: Iterable[int]) -> Frame:
        lines = Counter[Frame]()
        for route in routes:
            lines[self.summary.places[route]] += self.summary.routes[route].transitions
        return lines.most_common(1)[0][0] if lines else Frame("")

    def _transitions(self, routes: Iterable[int]) -> int:
        return sum(self.summary.routes[route].transitions for route in routes)


def _lines(steps: Iterable[Json]) -> Iterator[int]:
    """Yields the line of each call in a bundle's steps, or 0 if it has none."""
    for step in steps:
        yield from [step.get("line", 0)] if "call" in step else _lines(step["do"])
