"""Finds the loops in strings, in which each letter stands for a call or for an inner loop."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

_MAX_BODY = 48
_THREE_ROUNDS = re.compile(rf"(.{{1,{_MAX_BODY}}}?)\1\1+", re.DOTALL)
_MARGIN = 7.0  # chance gets past it in about one trace of a thousand
_LOOP_COST, _LETTER_COST = 100, 101  # of two parses that are as short, take the one with loops

# A loop's usual body, with every form that its rounds took.
Bodies = dict[str, set[str]]
# A letter on its own, with no body; or a loop's usual body, with its rounds.
Piece = tuple[str, list[str]]


class Chance:
    """What letters drawn at random, as often as these texts have them, would look like."""

    def __init__(self, texts: Mapping[str, int]) -> None:
        letters: Counter[str] = Counter()
        self._lengths: Counter[int] = Counter()
        for text, times in texts.items():
            letters.update({letter: n * times for letter, n in Counter(text).items()})
            self._lengths[len(text)] += times
        total = letters.total()
        # Even a program with one call is not bound to make it again.
        self._surprise = {letter: math.log(max(total / n, 2)) for letter, n in letters.items()}
        self._threshold = math.log(total or 1) + _MARGIN

    def explains_run(self, body: str, rounds: int) -> bool:
        return (rounds - 1) * sum(map(self._surprise.__getitem__, body)) < self._threshold

    def explains_text(self, text: str, times: int) -> bool:
        """Whether a whole text may come up so often, by Chernoff's bound."""
        expected = math.log(self._lengths[len(text)]) - sum(map(self._surprise.__getitem__, text))
        excess = math.log(times) - expected
        return times < 2 or (times - 1) * (excess - 1) < self._threshold


def learn_bodies(texts: Mapping[str, int]) -> Bodies:
    """`texts` says how often each occurs. A body that holds a loop waits until that is a letter."""
    chance = Chance(texts)
    found: Bodies = defaultdict(set)
    for text in texts:
        for body, forms in _runs(text, chance):
            found[body].update(forms)
            # Its inner loops, which the search stepped over.
            for inner, its_forms in _runs(body * 2, None):
                found[inner].update(its_forms)

    bodies: Bodies = {}
    for body in sorted(found, key=lambda body: (len(body), body)):
        if not any(inner * 2 in body * 2 for inner in bodies if len(inner) < len(body)):
            akin = next((known for known in bodies if _is_like(body, known)), body)
            bodies.setdefault(akin, set()).update(found[body])
    return bodies


def _runs(text: str, chance: Chance | None) -> Iterator[tuple[str, set[str]]]:
    """Each body that runs three times in a row, with the forms that it takes there."""
    for run in _THREE_ROUNDS.finditer(text):
        (start, end), period = run.span(), len(run[1])
        if chance and chance.explains_run(run[1], (end - start) // period):
            continue
        # Where part of a round is left over, the rounds may begin that much earlier or later.
        before = max(n for n in range(period) if text.endswith(run[1][period - n :], 0, start))
        after = max(n for n in range(period) if text.startswith(run[1][:n], end))
        for shift in range(-before, after + 1):
            body = text[start + shift : start + shift + period]
            yield body, {body, *_neighbours(text, start + shift, end + shift, body)}


def _neighbours(text: str, start: int, end: int, body: str) -> Iterator[str]:
    """The rounds around a run that differ from it by an optional call or so."""
    slack = _slack(body)
    sizes = [n for n in range(len(body) - slack, len(body) + slack + 1) if n > 0]
    while one := _round_before(text, start, sizes, body):
        if one == body and text.endswith(body * 3, 0, start):
            break  # an earlier run has its own turn
        yield one
        start -= len(one)
    for size in sizes:
        one = text[end : end + size]
        if _is_like(one, body) and text.startswith(body, end + size):
            yield one


def _round_before(text: str, end: int, sizes: list[int], body: str) -> str:
    candidates = (text[end - size : end] for size in sizes if size <= end)
    return next((one for one in candidates if _is_like(one, body)), "")


def _slack(body: str) -> int:
    return max(len(body) // 4, 1)


def _is_like(one: str, body: str) -> bool:
    """Whether one is the other with a few calls left out, and they begin alike."""
    short, long = sorted((one, body), key=len)
    letters = iter(long)
    close = len(short) > 1 and len(long) - len(short) <= _slack(body)
    return close and short[0] == long[0] and all(letter in letters for letter in short)


def parse(text: str, bodies: Bodies) -> list[Piece]:
    """The fewest pieces that make up `text`."""
    starting = defaultdict(list)
    for body, forms in bodies.items():
        for form in sorted(forms):
            starting[form[0]].append((body, form))

    # From the end backwards: the cost from each place, and how best to go on from it.
    cost = [0] * (len(text) + 1)
    opens = [""] * len(text)
    rounds: dict[tuple[int, str], tuple[int, str, bool]] = {}
    for at in reversed(range(len(text))):
        cost[at] = cost[at + 1] + _LETTER_COST
        for body, form in starting.get(text[at], ()):
            if text.startswith(form, at):
                end = at + len(form)
                again = rounds.get((end, body))
                goes_on = again is not None and again[0] <= cost[end]
                rest = again[0] if again and goes_on else cost[end]
                if (at, body) not in rounds or rest < rounds[at, body][0]:
                    rounds[at, body] = rest, form, goes_on
                    if rest + _LOOP_COST <= cost[at]:
                        cost[at], opens[at] = rest + _LOOP_COST, body

    pieces: list[Piece] = []
    at = 0
    while at < len(text):
        body, taken, goes_on = opens[at], [], True
        while goes_on:
            _, form, goes_on = rounds[at, body] if body else (0, text[at], False)
            taken.append(form)
            at += len(form)
        pieces.append((body, taken))
    return pieces
