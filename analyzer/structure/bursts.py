"""Finds the loops and sequences among calls that have no stacks.

A *burst* is the calls between two pauses, and stands in for an activation. Each burst is spelled
as a string with one letter for each ECall, in which periods.py finds the loops. Each loop then
becomes a letter itself, and the search is repeated to find the loops around it.

Bursts with the same final spelling are merged into one shape. For example, if L is the loop of
`ab`, then `sababe` and `sababababe` both become `sLe`, and give `s · ( a · b )ⁿ · e`. A burst with
no loop gives a sequence if it recurs more often than chance explains.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from statistics import median_low
from typing import NamedTuple

from callfold.analyzer.metrics.costs import Costs
from callfold.analyzer.structure.activations import Activation, Item, first_call_of, last_call_of
from callfold.analyzer.structure.folds import Fold, call_gaps, round_gaps
from callfold.analyzer.structure.merging import merge_without_stacks
from callfold.analyzer.structure.periods import Piece, RandomModel, learn_bodies, parse
from callfold.analyzer.structure.shapes import NOWHERE, Shape, count_calls
from callfold.analyzer.structure.stack_steps import PAUSE_NS
from callfold.store import Call

_MAX_NESTING = 3
_MAX_TERMS = 16  # If a span has more items and ran only once, only its loops are reported.


class _Burst(NamedTuple):
    text: str  # a letter for each item
    items: list[Item]


class _Alphabet(dict[object, str]):
    """Gives each ECall and each loop body a letter of its own, on first use."""

    def __missing__(self, key: object) -> str:
        self[key] = chr(len(self))
        return self[key]


def burst_folds(
    runs: Sequence[Sequence[Call]], costs: Costs, *, may_be_random: bool = True
) -> Iterator[Fold]:
    """Yields the folds of the runs.

    Requests may bring a thread's ECalls in any order. The OCalls of one ECall follow its code, so
    for them `may_be_random` is false: whatever repeats counts, and each run is one burst.
    """
    alphabet = _Alphabet()
    bursts = [calls for run in runs for calls in _between_pauses(run)] if may_be_random else runs
    plain = [_spell(calls, alphabet) for calls in bursts]
    nested = _with_loops(plain, alphabet, may_be_random)
    looping = [burst for burst in nested if _has_repeating_loop(burst.items)]
    straight = [
        old for old, new in zip(plain, nested, strict=True) if not _has_repeating_loop(new.items)
    ]

    spans: dict[str, list[list[Item]]] = defaultdict(list)
    for text, passes in _by_text(looping).items():
        for start, end in _back_to_back_spans(passes, costs):
            spans[text[start:end]] += [items[start:end] for items in passes]
    for text, passes in list(spans.items()):
        if len(passes) == 1 and len(text) > _MAX_TERMS:
            for letter, item in zip(text, spans.pop(text)[0], strict=True):
                spans[letter].append([item])
    for passes in spans.values():
        if any(map(_has_repeating_loop, passes)):
            yield _loop_fold(merge_without_stacks(passes))

    model = RandomModel(Counter(burst.text for burst in plain))
    for text, passes in _by_text(straight).items():
        recurs = sum(first_call_of(items[0]).weight for items in passes) > 1
        if not model.explains_text(text, len(passes)) if may_be_random else recurs:
            for start, end in _back_to_back_spans(passes, costs):
                if end - start > 1:
                    shape = merge_without_stacks(items[start:end] for items in passes)
                    yield Fold("sequence", NOWHERE, shape, None, median_low(call_gaps(shape)))


def _between_pauses(run: Sequence[Call]) -> Iterator[Sequence[Call]]:
    cuts = [n for n, (a, b) in enumerate(pairwise(run), 1) if b.gap_after(a) > PAUSE_NS]
    return (run[start:end] for start, end in pairwise([0, *cuts, len(run)]))


def _spell(calls: Sequence[Call], alphabet: _Alphabet) -> _Burst:
    text = "".join(alphabet[call.function.enclave.identity, call.name] for call in calls)
    return _Burst(text, list(calls))


def _with_loops(bursts: list[_Burst], alphabet: _Alphabet, may_be_random: bool) -> list[_Burst]:
    """Replaces each loop in the bursts by one item and one letter, from the innermost outwards."""
    for _ in range(_MAX_NESTING):
        texts = Counter(burst.text for burst in bursts)
        if not (bodies := learn_bodies(texts, RandomModel(texts) if may_be_random else None)):
            break
        parsed = {text: parse(text, bodies) for text in texts}
        bursts = [_respell(burst, parsed[burst.text], alphabet) for burst in bursts]
    return bursts


def _respell(burst: _Burst, pieces: Sequence[Piece], alphabet: _Alphabet) -> _Burst:
    remaining, letters, items = iter(burst.items), [], list[Item]()
    for body, forms in pieces:
        if body:
            rounds = [list(islice(remaining, len(form))) for form in forms]
            items.append(Activation(NOWHERE, True, rounds, loop_id=body))
            letters.append(alphabet[body])
        else:
            items.append(next(remaining))
            letters.append(forms[0])
    return _Burst("".join(letters), items)


def _has_repeating_loop(items: Sequence[Item]) -> bool:
    loops = (item for item in items if isinstance(item, Activation) and item.is_loop)
    return any(len(loop.rounds) > 1 or _has_repeating_loop(loop.rounds[0]) for loop in loops)


def _by_text(bursts: Sequence[_Burst]) -> dict[str, list[list[Item]]]:
    groups = defaultdict(list)
    for text, items in bursts:
        groups[text].append(items)
    return groups


def _back_to_back_spans(passes: list[list[Item]], costs: Costs) -> Iterator[tuple[int, int]]:
    """Cuts bursts of one spelling where the median gap is long. Yields each start and end."""

    def gap_before(at: int) -> int:
        return median_low(
            first_call_of(items[at]).gap_after(last_call_of(items[at - 1])) for items in passes
        )

    length = len(passes[0])
    cuts = [at for at in range(1, length) if gap_before(at) > costs.close_ns]
    return pairwise([0, *cuts, length])


def _loop_fold(shape: Shape) -> Fold:
    """Returns one fold for all the loops of a shape, since no function tells them apart.

    The loop with the most calls counts as the fold's loop.
    """
    loops = [term for term in shape.terms if term.is_loop]
    main = max(loops, key=lambda loop: count_calls(shape.inside(loop).passes))
    gaps = round_gaps(shape, main) or call_gaps(shape)
    return Fold("loop", NOWHERE, shape, main, median_low(gaps))
