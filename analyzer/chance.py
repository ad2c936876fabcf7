"""Tells a shape's structure from what calls chosen at random would also give."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from callfold.analyzer.shapes import Shape, Term, sample

_NEARLY_ALWAYS = 0.9
_MEMORY = 4  # rounds, from which the next is guessed
_ROUNDS_TRIED = 2000


def is_haphazard(body: Shape) -> bool:
    """Whether a loop's rounds have no call in common, and follow one another in no order."""
    presence = Counter(term for done in sample(body.passes) for term in done)
    if max(presence.values()) >= _NEARLY_ALWAYS * len(sample(body.passes)):
        return False
    # A guess is what followed the same few rounds before. Even a cycle must first be seen once.
    calls = [term for done in body.passes[:_ROUNDS_TRIED] for term in done]
    followers: dict[tuple[Term, ...], Term] = {}
    right = 0
    for at in range(_MEMORY, len(calls)):
        before = tuple(calls[at - _MEMORY : at])
        right += followers.get(before) is calls[at]
        followers[before] = calls[at]
    return right < max(_NEARLY_ALWAYS * (len(calls) - _MEMORY - len(followers)), len(calls) / 2)


def linked_runs(shape: Shape) -> Iterator[list[Term]]:
    """The terms, cut wherever no call on one side nearly always comes with one on the other."""
    passes: dict[Term, set[int]] = defaultdict(set)
    for index, done in enumerate(shape.passes):
        for term in done:
            passes[term].add(index)

    def linked(a: Term, b: Term) -> bool:
        return len(passes[a] & passes[b]) >= _NEARLY_ALWAYS * min(len(passes[a]), len(passes[b]))

    terms, start, reach = shape.terms, 0, 0
    for at, term in enumerate(terms):
        ahead = range(len(terms) - 1, max(at, reach), -1)
        reach = next((n for n in ahead if linked(term, terms[n])), max(at, reach))
        if reach == at:
            yield list(terms[start : at + 1])
            start = at + 1
