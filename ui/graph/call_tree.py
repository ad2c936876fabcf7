"""The tree from a program's functions to its calls, with recursion and single callees folded.

A *route* is one way in which calls were made: the steps from `main` to an ECall or OCall. Routes
that begin alike share a *branch*, which is a chain of steps that has no fork:

    main › serve › dispatch
        handle_get › lookup › table_get [ecall]
        handle_put

Where a function recurs, the steps between its two visits are left out, so that the calls of every
depth add up in one branch. No transition is then counted twice.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from callfold.analyzer.metrics.call_paths import CallPaths, PathEntry
from callfold.analyzer.metrics.totals import transition_rows
from callfold.arrays import counted
from callfold.store import Frame
from callfold.store.trace.call_table import CallTable


class RouteStep(NamedTuple):
    """A function at the line from which it takes the route's next step, or an ECall or OCall."""

    name: str
    kind: str  # "function", "ecall" or "ocall"
    enclave: str
    file: str
    line: int

    @property
    def frame(self) -> Frame:
        return Frame(self.name, self.file, self.line)


class Route(NamedTuple):
    steps: tuple[RouteStep, ...]
    transitions: int  # those of the last step's calls, without the calls nested in them


def routes_of(table: CallTable, paths: CallPaths) -> list[Route]:
    """Returns a route for each of the paths, in their order."""
    sums = counted(paths.of_row, len(paths.paths), transition_rows(table).view(np.int8))
    return [
        Route(tuple(_steps(path)), transitions)
        for path, transitions in zip(paths.paths, sums.tolist(), strict=True)
    ]


def _steps(path: Sequence[PathEntry]) -> list[RouteStep]:
    """Gives one step, at the innermost line, to entries that continue one another."""
    steps: list[RouteStep] = []
    for entry in path:
        name, file, line = entry.frame
        if steps and entry.continues(steps[-1].name, steps[-1].kind):
            steps[-1] = steps[-1]._replace(file=file, line=line)
        else:
            steps.append(RouteStep(name, entry.kind, entry.enclave, file, line))
    return steps


class _Walk(NamedTuple):
    """A route as the tree follows it."""

    route: int
    transitions: int
    steps: Sequence[RouteStep]
    recurring: frozenset[str]  # the names at which steps were left out


def _walk(index: int, route: Route, *, folds_recursion: bool, inverted: bool) -> _Walk:
    steps: list[RouteStep] = []
    recurring: set[str] = set()
    places: dict[Hashable, int] = {}
    for step in route.steps:
        # Two static functions may share a name, but not a file as well.
        key = step.name, step.kind, step.enclave, step.file if step.kind == "function" else ""
        if folds_recursion and step.name and key in places:
            del steps[places[key] :]
            places = {other: at for other, at in places.items() if at < len(steps)}
            recurring.add(step.name)
        places[key] = len(steps)
        steps.append(step)
    return _Walk(index, route.transitions, steps[::-1] if inverted else steps, frozenset(recurring))


# Names the loop, if any, in which a function takes the next step.
LoopAround = Callable[[RouteStep, RouteStep], Hashable | None]


def _no_loop(_caller: RouteStep, _callee: RouteStep) -> None:
    return None


class TreeBranch:
    """A chain of steps that some routes share. Its children are made when they are first needed."""

    def __init__(
        self,
        parent: "TreeBranch | None",
        walks: list[_Walk],
        loop_around: LoopAround,
        loop: Hashable | None = None,
        *,
        is_inverted: bool,
    ) -> None:
        self.parent, self._walks, self._loop_around = parent, walks, loop_around
        self.is_inverted = is_inverted
        self.loop = loop  # the parent's loop in which it is called
        self.transitions = sum(walk.transitions for walk in walks)
        self.depth: int = parent.depth + 1 if parent else -1
        start: int = parent._end if parent else 0
        self._end: int = start  # the number of steps from the root to the end of this chain
        if parent:
            self._end += 1
            while self._chain_goes_on():
                self._end += 1
        self.steps = [self._heaviest_step(at) for at in range(start, self._end)]

    @property
    def routes(self) -> list[int]:
        """The indexes of the routes through this branch, the heaviest first."""
        return [walk.route for walk in self._walks]

    @property
    def own_transitions(self) -> int:
        return sum(walk.transitions for walk in self._walks if len(walk.steps) == self._end)

    @property
    def is_recursive(self) -> bool:
        names = {step.name for step in self.steps}
        return any(names & walk.recurring for walk in self._walks)

    @cached_property
    def children(self) -> list["TreeBranch"]:
        """The branches below this one, the heaviest first."""
        found = (
            TreeBranch(self, walks, self._loop_around, loop, is_inverted=self.is_inverted)
            for (*_, loop), walks in self._forks().items()
        )
        return sorted(found, key=lambda child: -child.transitions)

    def ancestors(self) -> Iterator["TreeBranch"]:
        """Yields the branches above this one, up to the root."""
        above = self.parent
        while above:
            yield above
            above = above.parent

    def outermost(self, is_wanted: Callable[["TreeBranch"], bool]) -> list["TreeBranch"]:
        """Returns the wanted branches below this one that lie below no other, heaviest first."""
        found, pending = [], list(self.children)
        for branch in pending:
            if is_wanted(branch):
                found.append(branch)
            else:
                pending += branch.children
        return sorted(found, key=lambda branch: -branch.transitions)

    def heaviest_end(self) -> "TreeBranch":
        """Returns the branch, at or below this one, at which the most transitions end."""
        best, most, pending = self, self.own_transitions, list(self.children)
        for branch in pending:
            if branch.transitions > most:
                if branch.own_transitions > most:
                    best, most = branch, branch.own_transitions
                pending += branch.children
        return best

    def _heaviest_step(self, at: int) -> RouteStep:
        """The routes pass through one function here, but may do so at different lines."""
        lines = Counter[RouteStep]()
        for walk in self._walks:
            lines[walk.steps[at]] += walk.transitions
        return lines.most_common(1)[0][0]

    def _forks(self) -> dict[tuple[str, str, str, Hashable | None], list[_Walk]]:
        forks: dict[tuple[str, str, str, Hashable | None], list[_Walk]] = defaultdict(list)
        for walk in self._walks:
            if len(walk.steps) > self._end:
                step = walk.steps[self._end]
                loop = self._loop_around(walk.steps[self._end - 1], step) if self._end else None
                forks[step.name, step.kind, step.enclave, loop].append(walk)
        return forks

    def _chain_goes_on(self) -> bool:
        """A chain ends at a call, at a fork, at a loop, and where one of its routes ends."""
        if self._walks[0].steps[self._end - 1].kind != "function":
            return False
        forks = self._forks()
        return [(loop, len(walks)) for (*_, loop), walks in forks.items()] == [
            (None, len(self._walks))
        ]


def call_tree(
    routes: Iterable[Route],
    *,
    inverted: bool = False,
    folds_recursion: bool = True,
    loop_around: LoopAround = _no_loop,
) -> TreeBranch:
    """Returns the root, which has no steps. An inverted tree leads from the calls to their callers.

    With `loop_around`, a callee gets a branch for each loop in which it is called.
    """
    walks = (
        _walk(index, route, folds_recursion=folds_recursion, inverted=inverted)
        for index, route in enumerate(routes)
    )
    ranked = sorted(walks, key=lambda walk: -walk.transitions)
    return TreeBranch(None, ranked, loop_around, is_inverted=inverted)
