"""Merges the activations of a function into one shape, or into one shape for each job.

Each activation is first flattened: callees are opened up, so that only ECalls and loops remain.
Each of those gets a key, which is mainly the path of frames from the function down to it. Items
with equal keys become one term of the shape, and the rounds of a loop are merged in the same way.
So the activations `a b c` and `a c` give the shape `a · [ b ] · c`.

A function may do quite different things on different calls, as a request handler does. Each such
thing is a *job*. An activation belongs to a job if the job has all of its keys, or shares one of
the function's own loops with it. So `a b` and `c d` are two jobs, and get two shapes.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce

from callfold.analyzer.structure.activations import Activation, Forest, Item, activations
from callfold.analyzer.structure.shapes import NOWHERE, Body, Pass, Shape, Term
from callfold.analyzer.structure.stack_levels import FunctionId, function_of
from callfold.store import Call, Frame, Stack


class _Path:
    """The frames from a function down to an item.

    Paths are interned in a tree and hashed by identity, since a tuple of frames is slow to hash.
    """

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
        """Returns this path extended by one frame, or by all the frames of a stack's tail."""
        path = self._below.get(step)
        if path is None:
            if isinstance(step, Stack):
                path = reduce(_Path.__getitem__, self._tails[step], self)
            else:
                path = _Path((*self.frames, step), self._tails, self)
            self._below[step] = path
        return path


# A key holds an item's path, the ECall's name (empty for a loop), the loop's id, and the number of
# earlier items in the pass that agree in those three. It is a plain tuple, for speed.
_Key = tuple[_Path, str, str, int]
# A flattened activation or round. Each ECall or loop comes with the index of the top-level item
# that it was found in.
_Flat = dict[_Key, tuple[Item, int]]
_FlatsByKeys = dict[frozenset[_Key], list[_Flat]]


def function_shapes(forest: Forest, belong_together: Callable[[Shape], bool]) -> list[Shape]:
    """Returns the shapes of every function that is more than a wrapper.

    Jobs that begin with the same item are merged if `belong_together` accepts the merged shape.
    """
    by_function: dict[FunctionId, _FlatsByKeys] = defaultdict(dict)
    root = _Path((), forest.tails)

    def add(items: list[Item]) -> None:
        flat = _flatten(items, root)
        function = function_of(_first_frame(flat))
        callees = (frame for path, _, _, _ in flat for frame in path.frames[1:])
        # An activation that reaches its own function again is skipped. The inner activation's
        # calls would otherwise count once more for each activation around it.
        if function not in map(function_of, callees):
            by_function[function].setdefault(frozenset(flat), []).append(flat)

    single_calls = []
    for tree in forest.trees:
        for items in activations(tree):
            if len(items) > 1 or (isinstance(items[0], Activation) and items[0].is_loop):
                add(items)
            else:
                single_calls.append(items)
    nontrivial = {function: set(flats) for function, flats in by_function.items()}
    # An activation that made a single call counts only if other activations of its function did
    # more. Otherwise the function is a wrapper.
    for items in single_calls:
        first = items[0]
        frames = forest.tails[first.stack] if isinstance(first, Call) else (first.frame,)
        if frames and function_of(frames[0]) in nontrivial:
            add(items)
    return [
        shape
        for function, flats in by_function.items()
        for shape in _shapes(_jobs(flats, nontrivial[function]), belong_together)
    ]


def _jobs(flats: _FlatsByKeys, nontrivial: set[frozenset[_Key]]) -> Iterable[list[_Flat]]:
    """Groups a function's activations into jobs. Only a `nontrivial` set of keys starts a job."""
    jobs: _FlatsByKeys = {}
    for keys in sorted(flats, key=len, reverse=True):
        job = next((job for job in jobs if keys <= job), None)
        if job is None:
            # Activations that run the same loop of the function are one job, whatever calls come
            # before or after the loop.
            own_loops = set(filter(_is_own_loop, keys))
            job = next((job for job in jobs if job & own_loops), keys)
        if job in nontrivial:
            jobs.setdefault(job, []).extend(flats[keys])
    return jobs.values()


def _is_own_loop(key: _Key) -> bool:
    path, name, _, _ = key
    return not name and len(path.frames) == 1


def _shapes(
    jobs: Iterable[list[_Flat]], belong_together: Callable[[Shape], bool]
) -> Iterator[Shape]:
    by_first_key = defaultdict(list)
    for flats in jobs:
        by_first_key[next(iter(flats[0]))].append(flats)
    for group in by_first_key.values():
        if len(group) > 1 and belong_together(joint := _merged(f for job in group for f in job)):
            yield joint
        else:
            yield from map(_merged, group)


def merge_without_stacks(passes: Iterable[list[Item]]) -> Shape:
    """Merges activations into one shape by the names of their calls alone."""
    root = _Path((), defaultdict(lambda: (NOWHERE,)))
    return _merged(_flatten(items, root) for items in passes)


def _merged(flats: Iterable[_Flat]) -> Shape:
    merger = _Merger(Body())
    return Shape(merger.body.terms, [merger.add(flat) for flat in flats])


class _Merger:
    """Collects the terms of a function's or a loop's body, one pass at a time."""

    def __init__(self, body: Body) -> None:
        self.body = body
        self._terms: dict[_Key, Term] = {}
        self._loop_mergers: dict[Term, _Merger] = {}

    def add(self, flat: _Flat) -> Pass:
        """Adds a term for each key that is new, and returns `flat` as a pass through the terms."""
        pass_: Pass = {}
        previous = None
        visits: dict[int, object] = {}
        for key, (item, top_index) in flat.items():
            path, name, _, _ = key
            term = self._terms.get(key)
            if term is None:
                visit = visits.get(top_index, key)
                term = self._terms[key] = Term(path.frames, name, visit, Body())
                self._loop_mergers[term] = _Merger(term.body)
                self.body.terms.insert(self._index_for(term, previous, flat), term)
            if isinstance(item, Call):
                pass_[term] = item
            else:
                above, merger = path.parent, self._loop_mergers[term]
                pass_[term] = [merger.add(_flatten(items, above)) for items in item.rounds]
            previous, visits[top_index] = term, term.visit
        return pass_

    def _index_for(self, new: Term, previous: Term | None, flat: _Flat) -> int:
        """Returns where in the body a new term belongs.

        It goes after the term that ran before it. It also goes after the terms on earlier lines
        that this pass skips, such as the other arms of a switch or an if.
        """
        terms = self.body.terms
        start = terms.index(previous) + 1 if previous else 0
        in_this_pass = {self._terms.get(key) for key in flat}
        for index in range(start, len(terms)):
            if terms[index] in in_this_pass or terms[index].path >= new.path:
                return index
        return len(terms)


def _first_frame(flat: _Flat) -> Frame:
    path, _, _, _ = next(iter(flat))
    return path.frames[0]


def _flatten(items: Sequence[Item], above: _Path) -> _Flat:
    """Returns the ECalls and loops among `items` and in their callees, in order."""
    flat: _Flat = {}
    for top_index, item in enumerate(items):
        _flatten_into(flat, item, above, top_index)
    return flat


def _flatten_into(flat: _Flat, item: Item, above: _Path, top_index: int) -> None:
    # Most callees are wrappers with one item, and a loop gets through those faster than recursion.
    while not (isinstance(item, Call) or item.is_loop) and len(item.rounds[0]) == 1:
        above, item = above[item.frame], item.rounds[0][0]
    if isinstance(item, Call):
        key = above[item.stack], item.function.name, "", 0
    elif item.is_loop:
        key = above[item.frame], "", item.loop_id, 0
    else:
        path = above[item.frame]
        for inner in item.rounds[0]:
            _flatten_into(flat, inner, path, top_index)
        return
    if key in flat:
        # Earlier occurrences are numbered from 0 with no gaps, so a binary search finds the first
        # free number.
        stem = key[:3]
        number = bisect_left(range(len(flat)), True, key=lambda n: (*stem, n) not in flat)
        key = *stem, number
    flat[key] = item, top_index
