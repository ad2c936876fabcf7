"""Finds the loops in strings in which each letter stands for a call or for an inner loop.

`learn_bodies` looks for a substring that occurs at least three times in a row, and for longer than
random letters would. That substring is a loop's *body*. A neighbouring round that differs from it
by a few letters is another *form* of the same body, and shows an optional call. `parse` then cuts
a string into the fewest pieces, each a single letter or the rounds of one loop.

If the body `ab` has the forms `ab` and `abc`, then `sababcabe` is three pieces: the letter `s`, a
loop with the rounds `ab`, `abc` and `ab`, and the letter `e`.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

_MAX_BODY = 48
_THREE_ROUNDS = re.compile(rf"(.{{1,{_MAX_BODY}}}?)\1\1+", re.DOTALL)
_MARGIN_NATS = 7.0  # Random calls exceed this margin in about one trace of a thousand.
# A loop costs a little less, so that of two equally short parses the one with loops wins.
_LOOP_COST, _LETTER_COST = 100, 101

# Maps each loop's usual body to all the forms that its rounds took.
Bodies = dict[str, set[str]]


class Piece(NamedTuple):
    """A loop or a single letter in a parsed string."""

    body: str  # the loop's usual body; empty for a single letter
    rounds: list[str]  # the form of each round, or just the letter


class RandomModel:
    """Tests whether a repetition could be chance, if each letter were drawn independently.

    Letters have the frequencies that they have in `texts`. A letter's surprise is minus the
    logarithm of its probability. The threshold grows with the number of letters, since a longer
    trace gives chance more tries.
    """

    def __init__(self, texts: Mapping[str, int]) -> None:
        letters: Counter[str] = Counter()
        self._lengths: Counter[int] = Counter()
        for text, times in texts.items():
            letters.update({letter: n * times for letter, n in Counter(text).items()})
            self._lengths[len(text)] += times
        total = letters.total()
        # No letter gets a probability above one half. Otherwise the loop of a program that has
        # only one ECall would be no surprise at all.
        self._surprise = {letter: math.log(max(total / n, 2)) for letter, n in letters.items()}
        self._threshold = math.log(total or 1) + _MARGIN_NATS

    def explains_rounds(self, body: str, rounds: int) -> bool:
        """Returns whether chance could repeat `body` so many times in a row."""
        return (rounds - 1) * self._surprise_of(body) < self._threshold

    def explains_text(self, text: str, times: int) -> bool:
        """Returns whether chance could give a whole text so many times, by Chernoff's bound."""
        log_expected = math.log(self._lengths[len(text)]) - self._surprise_of(text)
        log_excess = math.log(times) - log_expected
        return times < 2 or (times - 1) * (log_excess - 1) < self._threshold

    def _surprise_of(self, text: str) -> float:
        return sum(map(self._surprise.__getitem__, text))


def learn_bodies(texts: Mapping[str, int], model: RandomModel | None) -> Bodies:
    """Finds the bodies of the innermost loops. `texts` says how often each text occurs.

    A body that holds another loop is left out. A later call finds it, once the caller has
    replaced the inner loop by a letter. Without a `model`, no repetition is put down to chance.
    """
    found: Bodies = defaultdict(set)
    for text in texts:
        for body, forms in _repetitions(text, model):
            found[body].update(forms)
            # The search stepped over any loops inside this body. Doubling the body also shows a
            # loop that wraps around its end.
            for inner, inner_forms in _repetitions(body * 2, None):
                found[inner].update(inner_forms)

    bodies: Bodies = {}
    for body in sorted(found, key=lambda body: (len(body), body)):
        holds_a_loop = any(inner * 2 in body * 2 for inner in bodies if len(inner) < len(body))
        if not holds_a_loop:
            usual = next((known for known in bodies if _is_similar(body, known)), body)
            bodies.setdefault(usual, set()).update(found[body])
    return bodies


def _repetitions(text: str, model: RandomModel | None) -> Iterator[tuple[str, set[str]]]:
    """Yields each body that occurs three or more times in a row, with its forms at that place."""
    for match in _THREE_ROUNDS.finditer(text):
        (start, end), unit = match.span(), match[1]
        period = len(unit)
        if model and model.explains_rounds(unit, (end - start) // period):
            continue
        # If part of a round is left over at either end, the rounds may begin that much earlier or
        # later. In `abababa`, the body may be `ab` or `ba`.
        before = max(n for n in range(period) if text.endswith(unit[period - n :], 0, start))
        after = max(n for n in range(period) if text.startswith(unit[:n], end))
        for shift in range(-before, after + 1):
            body = text[start + shift : start + shift + period]
            yield body, {body, *_neighbouring_forms(text, start + shift, end + shift, body)}


def _neighbouring_forms(text: str, start: int, end: int, body: str) -> Iterator[str]:
    """Yields the rounds next to the repetition `text[start:end]` that are similar to its body."""
    tolerance = _tolerance(body)
    sizes = [n for n in range(len(body) - tolerance, len(body) + tolerance + 1) if n > 0]
    while form := _round_before(text, start, sizes, body):
        if form == body and text.endswith(body * 3, 0, start):
            break  # This is an earlier repetition, whose neighbours are examined separately.
        yield form
        start -= len(form)
    for size in sizes:
        form = text[end : end + size]
        if _is_similar(form, body) and text.startswith(body, end + size):
            yield form


def _round_before(text: str, end: int, sizes: list[int], body: str) -> str:
    candidates = (text[end - size : end] for size in sizes if size <= end)
    return next((form for form in candidates if _is_similar(form, body)), "")


def _tolerance(body: str) -> int:
    """Returns by how many letters a form's length may differ from its body's."""
    return max(len(body) // 4, 1)


def _is_similar(form: str, body: str) -> bool:
    """Returns whether both begin alike, and the shorter is the longer without a few letters."""
    short, long = sorted((form, body), key=len)
    remaining = iter(long)  # Each `in` consumes this iterator, so the letters must be in order.
    is_close = len(short) > 1 and len(long) - len(short) <= _tolerance(body)
    return is_close and short[0] == long[0] and all(letter in remaining for letter in short)


def parse(text: str, bodies: Bodies) -> list[Piece]:
    """Cuts `text` into the fewest pieces, by dynamic programming from its end backwards."""
    by_first_letter = defaultdict(list)
    for body, forms in bodies.items():
        for form in sorted(forms):
            by_first_letter[form[0]].append((body, form))

    cost = [0] * (len(text) + 1)  # the cost of the best parse of text[at:]
    first_body = [""] * len(text)  # the loop with which that parse begins; empty for a letter
    # These two describe a loop that is already paid for and has a round at a position. They give
    # the least cost from there on, and that round's form with whether another round follows.
    cost_in_loop: dict[tuple[int, str], int] = {}
    best_round: dict[tuple[int, str], tuple[str, bool]] = {}
    for at in reversed(range(len(text))):
        cost[at] = cost[at + 1] + _LETTER_COST
        for body, form in by_first_letter.get(text[at], ()):
            if text.startswith(form, at):
                end = at + len(form)
                goes_on = cost_in_loop.get((end, body), math.inf) <= cost[end]
                rest = cost_in_loop[end, body] if goes_on else cost[end]
                if rest < cost_in_loop.get((at, body), math.inf):
                    cost_in_loop[at, body], best_round[at, body] = rest, (form, goes_on)
                    if rest + _LOOP_COST <= cost[at]:
                        cost[at], first_body[at] = rest + _LOOP_COST, body

    pieces = []
    at = 0
    while at < len(text):
        body, rounds, goes_on = first_body[at], [], True
        while goes_on:
            form, goes_on = best_round[at, body] if body else (text[at], False)
            rounds.append(form)
            at += len(form)
        pieces.append(Piece(body, rounds))
    return pieces
