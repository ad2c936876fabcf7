"""Finds patterns in calls that have no stacks: pauses part the activations, names show loops."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from statistics import median_low
from typing import NamedTuple

from callfold.analyzer.activations import Item, Node, edge
from callfold.analyzer.costs import Costs
from callfold.analyzer.folds import Fold, call_gaps, round_gaps
from callfold.analyzer.merging import merged
from callfold.analyzer.periods import Chance, learn_bodies, parse
from callfold.analyzer.shapes import NOWHERE, Shape, count_calls
from callfold.analyzer.steps import PAUSE_NS
from callfold.store import Call

_MAX_NESTING = 3
_MAX_TERMS = 16  # a longer stretch that ran only once is shown as just its loops


class _Burst(NamedTuple):
    text: str  # a letter for each item
    items: list[Item]


class _Letters(dict[object, str]):
    def __missing__(self, key: object) -> str:
        self[key] = chr(len(self))
        return self[key]


def burst_folds(runs: Sequence[Sequence[Call]], costs: Costs) -> Iterator[Fold]:
    letters = _Letters()
    plain = [_spell(calls, letters) for run in runs for calls in _between_pauses(run)]
    folded = _fold(plain, letters)
    looping = [burst for burst in folded if _repeats(burst.items)]
    straight = [old for old, new in zip(plain, folded, strict=True) if not _repeats(new.items)]

    jobs: dict[str, list[list[Item]]] = defaultdict(list)
    for text, passes in _grouped(looping).items():
        for start, end in _stretches(passes, costs):
            jobs[text[start:end]] += [items[start:end] for items in passes]
    for text, passes in list(jobs.items()):
        if len(passes) == 1 and len(text) > _MAX_TERMS:
            for letter, item in zip(text, jobs.pop(text)[0], strict=True):
                jobs[letter].append([item])
    for passes in jobs.values():
        if any(map(_repeats, passes)):
            yield _loop(merged(passes))

    chance = Chance(Counter(burst.text for burst in plain))
    for text, passes in _grouped(straight).items():
        if not chance.explains_text(text, len(passes)):
            for start, end in _stretches(passes, costs):
                if end - start > 1:
                    shape = merged(items[start:end] for items in passes)
                    yield Fold("sequence", NOWHERE, shape, None, median_low(call_gaps(shape)))


def _between_pauses(run: Sequence[Call]) -> Iterator[Sequence[Call]]:
    cuts = [n for n, (a, b) in enumerate(pairwise(run), 1) if b.gap_after(a) > PAUSE_NS]
    return (run[start:end] for start, end in pairwise([0, *cuts, len(run)]))


def _spell(calls: Sequence[Call], letters: _Letters) -> _Burst:
    text = "".join(letters[call.function.enclave.identity, call.name] for call in calls)
    return _Burst(text, list(calls))


def _fold(bursts: list[_Burst], letters: _Letters) -> list[_Burst]:
    """Each turn makes letters of the innermost loops that are left."""
    for _ in range(_MAX_NESTING):
        texts = Counter(burst.text for burst in bursts)
        if not (bodies := learn_bodies(texts)):
            break
        parsed = {text: parse(text, bodies) for text in texts}
        before, bursts = bursts, []
        for text, old in before:
            rest, items = iter(old), list[Item]()
            for body, forms in parsed[text]:
                rounds = [list(islice(rest, len(form))) for form in forms]
                items.append(Node(NOWHERE, True, rounds, body) if body else rounds[0][0])
            spelled = (letters[body] if body else forms[0] for body, forms in parsed[text])
            bursts.append(_Burst("".join(spelled), items))
    return bursts


def _repeats(items: Sequence[Item]) -> bool:
    loops = (item for item in items if isinstance(item, Node) and item.is_loop)
    return any(len(loop.rounds) > 1 or _repeats(loop.rounds[0]) for loop in loops)


def _grouped(bursts: Sequence[_Burst]) -> dict[str, list[list[Item]]]:
    groups = defaultdict(list)
    for text, items in bursts:
        groups[text].append(items)
    return groups


def _stretches(passes: list[list[Item]], costs: Costs) -> Iterator[tuple[int, int]]:
    """The spans of items with little time between them."""
    cuts = [
        at
        for at in range(1, len(passes[0]))
        if median_low(edge(p[at], 0).gap_after(edge(p[at - 1], -1)) for p in passes)
        > costs.close_ns
    ]
    return pairwise([0, *cuts, len(passes[0])])


def _loop(shape: Shape) -> Fold:
    """One pattern for all of a stretch's loops, since no function tells them apart."""
    loops = [term for term in shape.terms if term.is_loop]
    main = max(loops, key=lambda loop: count_calls(shape.inside(loop).passes))
    gaps = round_gaps(shape, main) or call_gaps(shape)
    return Fold("loop", NOWHERE, shape, main, median_low(gaps))
