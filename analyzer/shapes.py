"""An expression of calls, loops and optional parts, with the recorded passes through it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from random import Random
from typing import TypeVar

from callfold.store import Call, Frame

NOWHERE = Frame("")
_T = TypeVar("_T")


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


@dataclass
class Body:
    terms: list[Term] = field(default_factory=list)


@dataclass(frozen=True)
class Shape:
    """Terms that run in this order, and the passes through them."""

    terms: Sequence[Term]
    passes: Sequence[Pass]

    @property
    def frame(self) -> Frame:
        return self.terms[0].path[0]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(t.name for term in self.terms for t in term.walk() if t.name))

    @property
    def has_callee_loop(self) -> bool:
        return any(t.is_loop and not t.is_own_loop for term in self.terms for t in term.walk())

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


def first_call(done: "Pass | Call | list[Pass]") -> Call:
    while not isinstance(done, Call):
        done = next(iter(done.values())) if isinstance(done, dict) else done[0]
    return done


def last_call(done: "Pass | Call | list[Pass]") -> Call:
    while not isinstance(done, Call):
        done = next(reversed(done.values())) if isinstance(done, dict) else done[-1]
    return done


def count_passes(passes: Iterable[Pass]) -> int:
    """In an excerpt, a pass stands for as many as its first call does."""
    return sum(first_call(done).weight for done in passes)


def loop_length(done: Pass, loop: Term) -> int:
    return count_passes(rounds(done, loop)) // first_call(done).weight


def count_calls(passes: Iterable[Pass]) -> int:
    total = 0
    for done in passes:
        for part in done.values():
            total += count_calls(part) if isinstance(part, list) else part.weight
    return total


def sample(items: Sequence[_T], most: int = 2001) -> Sequence[_T]:
    """Enough for a median. At random, since a fixed stride could beat with the program's own."""
    if len(items) <= most:
        return items
    return [items[index] for index in sorted(Random(0).sample(range(len(items)), most))]


def _repeats_a_function(path: Sequence[Frame]) -> bool:
    return len({frame[:2] for frame in path}) < len(path)
