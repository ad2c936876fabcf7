"""Merges the activations of a function into one expression of calls, loops and optional parts."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import groupby

from callfold.analyzer.activations import Forest, Item, activations
from callfold.store import Call, Frame, Stack

NOWHERE = Frame("")


@dataclass(eq=False)
class Term:
    """A call or a loop, made by the function itself or by its callees."""

    path: tuple[Frame, ...]  # from the function down to it
    name: str  # the ECall's; empty for a loop
    visit: object  # equal for the terms that one call by the function leads to
    body: "Body"

    @property
    def is_loop(self) -> bool:
        return not self.name

    @property
    def is_own_loop(self) -> bool:
        return self.is_loop and len(self.path) == 1

    @property
    def is_recursive(self) -> bool:
        """Whether the way to it, or to a term in it, passes through one function twice."""
        return any(_repeats_a_function(term.path) for term in self.walk())

    def walk(self) -> Iterator["Term"]:
        yield self
        for term in self.body.terms:
            yield from term.walk()


# One activation, or one round of a loop: what each term that ran did in it.
Pass = dict[Term, "Call | list[Pass]"]


class _Path:
    """Frames from a function downwards. Each exists once, since a tuple is slow to hash."""

    def __init__(
        self,
        frames: tuple[Frame, ...],
        tails: Mapping[Stack, tuple[Frame, ...]],
        parent: "_Path | None" = None,
    ) -> None:
        self.frames = frames
        self.parent = parent or self
        self._tails = tails
        self._below: dict[Frame | Stack, _Path] = {}

    def __getitem__(self, step: Frame | Stack) -> "_Path":
        """One frame further down, or at the end of a stack's tail."""
        path = self._below.get(step)
        if path is None:
            if isinstance(step, Stack):
                path = reduce(_Path.__getitem__, self._tails[step], self)
            else:
                path = _Path((*self.frames, step), self._tails, self)
            self._below[step] = path
        return path


_Key = tuple[_Path, str, str, int]  # with a call's name, a loop's mark, and its turn in the pass
_Flat = dict[_Key, tuple[Item, int]]  # with the index of the item that it came from


@dataclass
class Body:
    terms: list[Term] = field(default_factory=list)
    by_key: dict[_Key, Term] = field(default_factory=dict)

    def add(self, flat: _Flat) -> Pass:
        """Record one pass. A new term goes straight after the one that came before it."""
        done: Pass = {}
        previous = None
        visits: dict[int, object] = {}
        for key, (item, origin) in flat.items():
            term = self.by_key.get(key)
            if term is None:
                path, name, _, _ = key
                term = self.by_key[key] = Term(path.frames, name, visits.get(origin, key), Body())
                self.terms.insert(self._place_after(previous, flat), term)
            if isinstance(item, Call):
                done[term] = item
            else:
                above = key[0].parent
                done[term] = [term.body.add(_flatten(items, above)) for items in item.rounds]
            previous, visits[origin] = term, term.visit
        return done

    def _place_after(self, previous: Term | None, flat: _Flat) -> int:
        """One that begins its pass goes after those on earlier lines, as in a switch."""
        if previous:
            return self.terms.index(previous) + 1
        frame, later = _first_frame(flat), {self.by_key.get(key) for key in flat}
        stops = (n for n, t in enumerate(self.terms) if t in later or t.path[0] >= frame)
        return next(stops, len(self.terms))


@dataclass(frozen=True)
class Shape:
    """Terms that run in this order, and the passes through them."""

    terms: Sequence[Term]
    passes: Sequence[Pass]

    @property
    def frame(self) -> Frame:
        return self.terms[0].path[0]

    def only(self, terms: Sequence[Term]) -> "Shape":
        if list(terms) == list(self.terms):
            return self
        parts = ({term: done[term] for term in terms if term in done} for done in self.passes)
        return Shape(terms, [part for part in parts if part])

    def inside(self, loop: Term) -> "Shape":
        return Shape(loop.body.terms, [one for done in self.passes for one in rounds(done, loop)])

    def groups(self) -> Iterator[tuple[list[Term], bool]]:
        """The terms, gathered where they run together, and whether they always run."""

        def presence(term: Term) -> list[bool]:
            return [term in done for done in self.passes]

        for present, terms in groupby(self.terms, presence):
            group = list(terms)
            yield group, all(present) or all(term.is_loop for term in group)


def rounds(done: Pass, loop: Term) -> list[Pass]:
    found = done.get(loop)
    return found if isinstance(found, list) else []


def calls_in(done: "Pass | Call | list[Pass]") -> Iterator[Call]:
    if isinstance(done, Call):
        yield done
    else:
        for part in done.values() if isinstance(done, dict) else done:
            yield from calls_in(part)


def count_calls(passes: Iterable[Pass]) -> int:
    total = 0
    for done in passes:
        for part in done.values():
            total += count_calls(part) if isinstance(part, list) else 1
    return total


def function_shapes(forest: Forest) -> list[Shape]:
    """A function has one shape for each different job that it was seen to do."""
    variants: dict[tuple[str, str], dict[frozenset[_Key], list[_Flat]]] = defaultdict(dict)
    root = _Path((), forest.tails)
    for tree in forest.trees:
        for items in activations(tree):
            flat = _flatten(items, root)
            function = _first_frame(flat)[:2]
            # Its calls would count again in each of the activations around it.
            if not any(frame[:2] == function for key in flat for frame in key[0].frames[1:]):
                variants[function].setdefault(frozenset(flat), []).append(flat)

    shapes: list[Shape] = []
    for seen in variants.values():
        jobs: dict[frozenset[_Key], list[_Flat]] = {}
        for keys in sorted(seen, key=len, reverse=True):
            whole = next((job for job in jobs if keys <= job), keys)
            jobs.setdefault(whole, []).extend(seen[keys])
        shapes += map(_merged, jobs.values())
    return shapes


def merged(passes: Iterable[list[Item]]) -> Shape:
    """One shape for activations whose calls have no stacks."""
    root = _Path((), defaultdict(lambda: (NOWHERE,)))
    return _merged(_flatten(items, root) for items in passes)


def _merged(flats: Iterable[_Flat]) -> Shape:
    body = Body()
    passes = [body.add(flat) for flat in flats]
    return Shape(body.terms, passes)


def _repeats_a_function(path: Sequence[Frame]) -> bool:
    return len({frame[:2] for frame in path}) < len(path)


def _first_frame(flat: _Flat) -> Frame:
    return next(iter(flat))[0].frames[0]


def _flatten(items: Sequence[Item], above: _Path) -> _Flat:
    """The calls and loops among `items`, with callees opened up."""
    flat: _Flat = {}
    for origin, item in enumerate(items):
        _open(item, above, origin, flat)
    return flat


def _open(item: Item, above: _Path, origin: int, flat: _Flat) -> None:
    if isinstance(item, Call):
        key = above[item.stack], item.function.name, "", 0
    elif item.is_loop:
        key = above[item.frame], "", item.mark, 0
    else:
        path = above[item.frame]
        for inner in item.rounds[0]:
            _open(inner, path, origin, flat)
        return
    if key in flat:
        # Its earlier turns have the numbers from 0 on, and there are fewer than len(flat).
        turn = bisect_left(range(len(flat)), True, key=lambda n: (*key[:3], n) not in flat)
        key = *key[:3], turn
    flat[key] = item, origin
