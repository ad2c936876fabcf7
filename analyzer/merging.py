"""Merges the activations of a function into one shape, or one for each different job."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce

from callfold.analyzer.activations import Forest, Item, Node, activations
from callfold.analyzer.shapes import NOWHERE, Body, Pass, Shape, Term
from callfold.store import Call, Frame, Stack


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
_Variants = dict[frozenset[_Key], list[_Flat]]


def function_shapes(forest: Forest, belong_together: Callable[[Shape], bool]) -> list[Shape]:
    """Jobs that begin alike become one if `belong_together` says so of the result."""
    variants: dict[tuple[str, str], _Variants] = defaultdict(dict)
    root = _Path((), forest.tails)

    def add(items: list[Item]) -> None:
        flat = _flatten(items, root)
        function = _first_frame(flat)[:2]
        # Its calls would count again in each of the activations around it.
        if not any(frame[:2] == function for key in flat for frame in key[0].frames[1:]):
            variants[function].setdefault(frozenset(flat), []).append(flat)

    lone = []
    for tree in forest.trees:
        for items in activations(tree):
            if len(items) > 1 or (isinstance(items[0], Node) and items[0].is_loop):
                add(items)
            else:
                lone.append(items)
    worked = {function: set(seen) for function, seen in variants.items()}
    # One that passed on to a single callee is a wrapper's, unless the function can do more.
    for items in lone:
        first = items[0]
        frames = forest.tails[first.stack] if isinstance(first, Call) else (first.frame,)
        if frames and frames[0][:2] in worked:
            add(items)
    return [
        shape
        for function, seen in variants.items()
        for shape in _shapes(_jobs(seen, worked[function]), belong_together)
    ]


def _jobs(seen: _Variants, worked: set[frozenset[_Key]]) -> Iterable[list[_Flat]]:
    jobs: _Variants = {}
    for keys in sorted(seen, key=len, reverse=True):
        whole = next((job for job in jobs if keys <= job), keys)
        # What comes before or after one of the function's own loops makes no other job of it.
        loops = {key for key in keys if not key[1] and len(key[0].frames) == 1}
        whole = whole if whole in jobs else next((job for job in jobs if job & loops), keys)
        if whole in worked:
            jobs.setdefault(whole, []).extend(seen[keys])
    return jobs.values()


def _shapes(
    jobs: Iterable[list[_Flat]], belong_together: Callable[[Shape], bool]
) -> Iterator[Shape]:
    alike = defaultdict(list)
    for flats in jobs:
        alike[next(iter(flats[0]))].append(flats)
    for group in alike.values():
        if len(group) > 1 and belong_together(one := _merged(f for job in group for f in job)):
            yield one
        else:
            yield from map(_merged, group)


def merged(passes: Iterable[list[Item]]) -> Shape:
    """One shape for activations whose calls have no stacks."""
    root = _Path((), defaultdict(lambda: (NOWHERE,)))
    return _merged(_flatten(items, root) for items in passes)


def _merged(flats: Iterable[_Flat]) -> Shape:
    merger = _Merger(Body())
    return Shape(merger.body.terms, [merger.add(flat) for flat in flats])


class _Merger:
    def __init__(self, body: Body) -> None:
        self.body = body
        self._terms: dict[_Key, Term] = {}
        self._inner: dict[Term, _Merger] = {}

    def add(self, flat: _Flat) -> Pass:
        """Record one pass. A new term goes straight after the one that came before it."""
        done: Pass = {}
        previous = None
        visits: dict[int, object] = {}
        for key, (item, origin) in flat.items():
            term = self._terms.get(key)
            if term is None:
                path, name, _, _ = key
                term = self._terms[key] = Term(path.frames, name, visits.get(origin, key), Body())
                self._inner[term] = _Merger(term.body)
                self.body.terms.insert(self._place(term, previous, flat), term)
            if isinstance(item, Call):
                done[term] = item
            else:
                above, inner = key[0].parent, self._inner[term]
                done[term] = [inner.add(_flatten(items, above)) for items in item.rounds]
            previous, visits[origin] = term, term.visit
        return done

    def _place(self, new: Term, previous: Term | None, flat: _Flat) -> int:
        """But after those on earlier lines that this pass skips, as in a switch or an else."""
        terms = self.body.terms
        start = terms.index(previous) + 1 if previous else 0
        later = {self._terms.get(key) for key in flat}
        stops = (n for n, t in enumerate(terms[start:], start) if t in later or t.path >= new.path)
        return next(stops, len(terms))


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
