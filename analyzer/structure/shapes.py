"""A shape: an expression of calls, loops and optional parts, with the recorded passes through it.

The shape `begin · ( get · [ drop ] )ⁿ` has two *terms*: the call `begin`, and a loop whose body has
the terms `get` and `drop`. A *pass* is one recorded way through a list of terms: an activation of
the function, or a round of the loop. A term is optional if some passes lack it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from random import Random
from typing import TypeVar

from callfold.analyzer.structure.stack_levels import function_of
from callfold.store import Call, Frame, Stack

NOWHERE = Frame("")  # the place of calls that have no stack
# A longer expression, as of an interpreter's main loop, says less than those of its callees do.
_MOST_BRIEF = 16
_T = TypeVar("_T")


@dataclass(eq=False)
class Term:
    """A call or a loop, made by the function itself or by its callees."""

    path: tuple[Frame, ...]  # the frames from the shape's function down to the call or the loop
    name: str  # the ECall's name; empty for a loop
    # Terms have equal visits if the function reaches them through the same call of a callee.
    visit: object
    body: "Body"  # empty for a call

    @property
    def is_loop(self) -> bool:
        return not self.name

    @property
    def is_own_loop(self) -> bool:
        """Whether this is a loop of the shape's function itself, and not of a callee."""
        return self.is_loop and len(self.path) == 1

    @property
    def is_recursive(self) -> bool:
        """Whether the path of this term, or of a term inside it, holds one function twice."""
        return any(_repeats_a_function(term.path) for term in self.walk())

    def walk(self) -> Iterator["Term"]:
        yield self
        for term in self.body.terms:
            yield from term.walk()


# A pass maps each term that ran, in order, to its recorded call or to its loop's rounds.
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
        """The names of all the shape's ECalls, each once."""
        return list(dict.fromkeys(t.name for term in self.terms for t in term.walk() if t.name))

    @property
    def has_callee_loop(self) -> bool:
        return any(t.is_loop and not t.is_own_loop for term in self.terms for t in term.walk())

    @property
    def is_brief(self) -> bool:
        calls = sum(not inner.is_loop for term in self.terms for inner in term.walk())
        return calls <= _MOST_BRIEF

    @property
    def stacks(self) -> frozenset[Stack]:
        """The stacks of the calls in a sample of the passes."""
        return frozenset(call.stack for pass_ in sample(self.passes) for call in calls_in(pass_))

    def only(self, terms: Sequence[Term]) -> "Shape":
        """Returns the shape of just these terms, without the passes in which none of them ran."""
        if list(terms) == list(self.terms):
            return self
        parts = ({term: pass_[term] for term in terms if term in pass_} for pass_ in self.passes)
        return Shape(terms, [part for part in parts if part])

    def inside(self, loop: Term) -> "Shape":
        """Returns the shape of a loop's body, whose passes are all the loop's rounds."""
        all_rounds = [round_ for pass_ in self.passes for round_ in rounds(pass_, loop)]
        return Shape(loop.body.terms, all_rounds)

    def groups(self) -> Iterator[tuple[list[Term], bool]]:
        """Yields each group of adjacent terms that run in the same passes, and if it always runs.

        A group of only loops counts as always running, since a missing loop just had no rounds.
        """

        def presence(term: Term) -> list[bool]:
            return [term in pass_ for pass_ in self.passes]

        for present, terms in groupby(self.terms, presence):
            group = list(terms)
            yield group, all(present) or all(term.is_loop for term in group)


def rounds(pass_: Pass, loop: Term) -> list[Pass]:
    found = pass_.get(loop)
    return found if isinstance(found, list) else []


def calls_in(pass_: "Pass | Call | list[Pass]") -> Iterator[Call]:
    if isinstance(pass_, Call):
        yield pass_
    else:
        for part in pass_.values() if isinstance(pass_, dict) else pass_:
            yield from calls_in(part)


def first_call(pass_: "Pass | Call | list[Pass]") -> Call:
    while not isinstance(pass_, Call):
        pass_ = next(iter(pass_.values())) if isinstance(pass_, dict) else pass_[0]
    return pass_


def last_call(pass_: "Pass | Call | list[Pass]") -> Call:
    while not isinstance(pass_, Call):
        pass_ = next(reversed(pass_.values())) if isinstance(pass_, dict) else pass_[-1]
    return pass_


def count_passes(passes: Iterable[Pass]) -> int:
    """Counts the passes by weight. In an excerpt, a pass has the weight of its first call."""
    return sum(first_call(pass_).weight for pass_ in passes)


def loop_length(pass_: Pass, loop: Term) -> int:
    """Returns the number of rounds that a loop had in one pass, counting those left out."""
    return count_passes(rounds(pass_, loop)) // first_call(pass_).weight


def count_calls(passes: Iterable[Pass]) -> int:
    total = 0
    for pass_ in passes:
        for part in pass_.values():
            total += count_calls(part) if isinstance(part, list) else part.weight
    return total


def sample(items: Sequence[_T], most: int = 2001) -> Sequence[_T]:
    """Returns at most `most` of the items, in order. The default is enough for a median.

    The choice is random but repeatable. A fixed stride could coincide with a period of the program.
    """
    if len(items) <= most:
        return items
    return [items[index] for index in sorted(Random(0).sample(range(len(items)), most))]


def _repeats_a_function(path: Sequence[Frame]) -> bool:
    return len(set(map(function_of, path))) < len(path)
