"""Merges the activations of a function into one expression of calls, loops and optional parts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from callfold.analyzer.activations import Item, Node
from callfold.store import Call, Frame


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

    def walk(self) -> Iterator["Term"]:
        yield self
        for term in self.body.terms:
            yield from term.walk()


# One activation, or one round of a loop: what each term that ran did in it.
Pass = dict[Term, "Call | list[Pass]"]
_Key = tuple[tuple[Frame, ...], str, int]
_Flat = list[tuple[_Key, Item, int]]  # with the index of the item that it came from


@dataclass
class Body:
    terms: list[Term] = field(default_factory=list)
    by_key: dict[_Key, Term] = field(default_factory=dict)

    def add(self, flat: _Flat) -> Pass:
        """Record one pass. A new term goes straight after the one that came before it."""
        done: Pass = {}
        previous = None
        visits: dict[int, object] = {}
        for key, item, origin in flat:
            path, name, _ = key
            term = self.by_key.get(key)
            if term is None:
                term = self.by_key[key] = Term(path, name, visits.get(origin, key), Body())
                self.terms.insert(self.terms.index(previous) + 1 if previous else 0, term)
            if isinstance(item, Call):
                done[term] = item
            else:
                done[term] = [term.body.add(_flatten(items, path[:-1])) for items in item.rounds]
            previous, visits[origin] = term, term.visit
        return done


@dataclass(frozen=True)
class Shape:
    """Terms that run in this order, and the passes through them."""

    terms: Sequence[Term]
    passes: Sequence[Pass]

    @property
    def frame(self) -> Frame:
        return self.terms[0].path[0]

    def only(self, terms: Sequence[Term]) -> "Shape":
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


def function_shapes(activations: Iterable[list[Item]]) -> list[Shape]:
    """A function has one shape for each different job that it was seen to do."""
    variants: dict[tuple[str, str], dict[frozenset[_Key], list[_Flat]]] = defaultdict(dict)
    for items in activations:
        flat = _flatten(items, ())
        (path, _, _), _, _ = flat[0]
        function = variants[path[0].function, path[0].file]
        function.setdefault(frozenset(key for key, _, _ in flat), []).append(flat)

    shapes = []
    for function in variants.values():
        jobs: dict[frozenset[_Key], list[_Flat]] = {}
        for keys in sorted(function, key=len, reverse=True):
            whole = next((job for job in jobs if keys <= job), keys)
            jobs.setdefault(whole, []).extend(function[keys])
        for flats in jobs.values():
            body = Body()
            passes = [body.add(flat) for flat in flats]
            shapes.append(Shape(body.terms, passes))
    return shapes


def _flatten(items: Sequence[Item], above: tuple[Frame, ...]) -> _Flat:
    """The calls and loops among `items`, with callees opened up."""
    seen: Counter[tuple[tuple[Frame, ...], str]] = Counter()
    flat: _Flat = []
    pending = [(item, above, origin) for origin, item in enumerate(items)][::-1]
    while pending:
        item, path, origin = pending.pop()
        if isinstance(item, Node):
            path = (*path, item.frame)
            if not item.is_loop:
                pending += [(inner, path, origin) for inner in reversed(item.rounds[0])]
                continue
        name = item.name if isinstance(item, Call) else ""
        seen[path, name] += 1
        flat.append(((path, name, seen[path, name]), item, origin))
    return flat
