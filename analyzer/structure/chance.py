"""Tells real structure in a shape from what calls chosen at random would also give."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from callfold.analyzer.structure.shapes import Shape, Term, sample

_NEARLY_ALWAYS = 0.9
_HISTORY = 4  # the number of terms from which the next term is predicted
_ROUNDS_TRIED = 2000


def has_random_rounds(body: Shape) -> bool:
    """Returns whether a loop's rounds have no call in common, and come in no predictable order.

    An event loop is like that. A loop that cycles through the arms of a switch is not.
    """
    presence = Counter(term for pass_ in sample(body.passes) for term in pass_)
    if max(presence.values()) >= _NEARLY_ALWAYS * len(sample(body.passes)):
        return False
    # Each term is predicted to be the one that last followed the same history.
    terms = [term for pass_ in body.passes[:_ROUNDS_TRIED] for term in pass_]
    followers: dict[tuple[Term, ...], Term] = {}
    correct = 0
    for at in range(_HISTORY, len(terms)):
        history = tuple(terms[at - _HISTORY : at])
        if followers.get(history) is terms[at]:
            correct += 1
        followers[history] = terms[at]
    # Even in a perfect cycle, nothing can be predicted the first time that a history occurs.
    predictable = len(terms) - _HISTORY - len(followers)
    return correct < max(_NEARLY_ALWAYS * predictable, len(terms) / 2)


def linked_groups(shape: Shape) -> Iterator[list[Term]]:
    """Cuts a shape's terms wherever no term before the cut is linked to a term after it.

    Two terms are linked if the rarer of them nearly always runs in a pass with the other.
    """
    passes: dict[Term, set[int]] = defaultdict(set)
    for index, pass_ in enumerate(shape.passes):
        for term in pass_:
            passes[term].add(index)

    def linked(a: Term, b: Term) -> bool:
        return len(passes[a] & passes[b]) >= _NEARLY_ALWAYS * min(len(passes[a]), len(passes[b]))

    terms, start = shape.terms, 0
    reach = 0  # the index of the furthest term that is known to belong to the current group
    for at, term in enumerate(terms):
        reach = max(at, reach)
        furthest_first = range(len(terms) - 1, reach, -1)
        reach = next((n for n in furthest_first if linked(term, terms[n])), reach)
        if reach == at:
            yield list(terms[start : at + 1])
            start = at + 1
