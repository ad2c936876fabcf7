"""Shortens a long trace for the analyses that need an object for each call.

Rounds of a loop that make the same calls from the same places are alike. A few of each sort are
kept, and their calls get weights, so that every count still comes out as in the whole trace.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from callfold.analyzer.steps import PAUSE_NS, Steps
from callfold.store import Call
from callfold.store.arrays import Ints, Mask, grouped, labelled, narrowed, paired, starts_of_runs
from callfold.store.table import NONE, CallTable

# What lies before a call. A seam is a depth in the stack, times three, plus one of these.
_PAUSE, _ROUND, _NEXT_ITEM = range(3)
_NEW_RUN, _NO_SEAM = 0, np.iinfo(np.int16).max
_LEAST_BUDGET = 128
_FIRST_PIECES = 4
_MOST_ITEMS = 256  # of one function; only recursion gives more
_LEAST_ROUNDS = 16
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Excerpt:
    runs: list[list[Call]]  # the ECalls that follow one another: a thread's, or an OCall's own
    steps: Steps
    is_exact: bool  # false if rounds had to stand for others that are not quite alike


def take_excerpt(table: CallTable, most: int | None) -> Excerpt:
    """About `most` ECalls; all of them if there are no more, or if it is None."""
    rows, begins = _in_runs(table)
    used = labelled(table.stack[rows])[0].tolist()
    steps = Steps([table.stacks[index] for index in used])
    if most is None or len(rows) <= most:
        return Excerpt(_cut(table.at(rows), np.flatnonzero(begins)), steps, True)

    has_stacks = any(stack.sites for stack in steps.levels)
    symbols = (table.stack if has_stacks else table.function)[rows]
    seams = _seams(table, rows, symbols, steps if has_stacks else None)
    seams[begins] = _NEW_RUN
    thinner = _Thinner(symbols, seams)
    thinner.thin(0, len(rows), most // 2, 1)

    kept = np.concatenate([np.arange(start, end) for start, end, _ in thinner.kept])
    weights = [weight for start, end, weight in thinner.kept for _ in range(end - start)]
    gaps = table.gaps(rows[kept - 1], rows[kept]).tolist()
    calls = table.at(rows[kept])
    for at, (call, weight, gap) in enumerate(zip(calls, weights, gaps, strict=True)):
        # Whatever was left out before a call is no more the program's gap than the tracer is.
        delay = call.start - calls[at - 1].end - gap
        if weight != 1 or delay != call.delay:
            calls[at] = replace(call, weight=weight, delay=delay)
    run = np.searchsorted(np.flatnonzero(begins), kept, "right")
    return Excerpt(_cut(calls, np.flatnonzero(starts_of_runs(run))), steps, thinner.is_exact)


def _cut(calls: list[Call], starts: Ints) -> list[list[Call]]:
    return [calls[a:b] for a, b in pairwise([*starts.tolist(), len(calls)])]


def _in_runs(table: CallTable) -> tuple[Ints, Mask]:
    """The rows of the program's own ECalls, one run after another, and where each run begins."""
    own = table.where(lambda f: f.kind == "ecall" and not f.serves_switchless)
    with_stack = own & np.array([bool(stack.sites) for stack in table.stacks], bool)[table.stack]
    rows = narrowed(np.flatnonzero(with_stack if with_stack.any() else own))
    owners = table.thread[rows]
    if (nested := table.parent_id[rows] != NONE).any():
        owners = owners.astype(np.int32)
        owners[nested] = labelled(table.parent_id[rows[nested]])[1] + np.int32(len(table.threads))
    if len(rows) and (owners != owners[0]).any():
        order = np.argsort(owners, kind="stable")
        rows, owners = rows[order], owners[order]
    return rows, starts_of_runs(owners)


def _seams(table: CallTable, rows: Ints, symbols: Ints, steps: Steps | None) -> Ints:
    seams = np.full(len(rows), _NO_SEAM, np.int16)
    for at in range(1, len(rows), _CHUNK):
        end = min(at + _CHUNK, len(rows))
        paused = table.gaps(rows[at - 1 : end - 1], rows[at:end]) > PAUSE_NS
        if steps is None:
            seams[at:end][paused] = 3 + _PAUSE
            continue
        pairs, labels = paired(symbols[at - 1 : end - 1], symbols[at:end], len(table.stacks))
        choices = []
        for before, after in ((table.stacks[a], table.stacks[b]) for a, b in pairs):
            kept, again = steps[before, after]
            depth = min(3 * (kept + 1), _NO_SEAM - 4)
            loops = sum(level.loop is not None for level in steps.levels[after][:kept])
            usual = depth + (_ROUND if again or not kept else _NEXT_ITEM)
            # A pause may be all that shows where an inner loop ends and begins again.
            choices.append((usual, depth + _PAUSE if again and loops > 1 else usual))
        seams[at:end] = np.array(choices, np.int16)[labels, paused.view(np.int8)]
    return seams


class _Thinner:
    def __init__(self, symbols: Ints, seams: Ints) -> None:
        self.kept: list[tuple[int, int, int]] = []  # each a start, an end and a weight
        self.is_exact = True
        self._symbols = symbols
        self._seams = seams
        self._random = np.random.default_rng(0)
        n_symbols = int(symbols.max()) + 1
        self._hashes = self._random.integers(1 << 32, size=n_symbols, dtype=np.uint32)
        counts = sum(
            np.bincount(symbols[at : at + _CHUNK], minlength=n_symbols)
            for at in range(0, len(symbols), _CHUNK)
        )
        self._rarity = narrowed(np.argsort(np.argsort(counts)))  # 0 for the rarest

    def thin(self, start: int, end: int, budget: int, weight: int) -> None:
        budget = max(budget, _LEAST_BUDGET)
        starts, are_rounds = self._pieces(start, end) if end - start > budget else ((), False)
        if len(starts) < 2:
            self.kept.append((start, end, weight))
            return
        bounds = np.append(starts, np.int32(end - start))
        sizes = np.diff(bounds)
        weights = dict.fromkeys(range(len(sizes)), 1) if not are_rounds else None
        weights = weights or self._choose(self._symbols[start:end], bounds, sizes, budget)
        total = int(sizes[list(weights)].sum())
        for piece, times in sorted(weights.items()):
            low, high = start + int(bounds[piece]), start + int(bounds[piece + 1])
            self.thin(low, high, budget * (high - low) // total, weight * times)

    def _pieces(self, start: int, end: int) -> tuple[Ints, bool]:
        """Where the outermost seams part these calls, and whether pieces may be left out."""
        outermost = int(self._seams[start + 1 : end].min())
        if outermost == _NO_SEAM:
            # With no stacks, the rarest call that comes often is taken to begin a round.
            symbols = self._symbols[start:end]
            counts = np.bincount(symbols)
            least = min(max(_LEAST_ROUNDS, len(symbols) // 100), int(counts.max()))
            begins = symbols == np.where(counts >= least, counts, len(symbols) + 1).argmin()
        else:
            begins = self._seams[start:end] == outermost
        begins[0] = True
        starts = np.flatnonzero(begins).astype(np.int32)
        are_items = outermost != _NO_SEAM and outermost % 3 == _NEXT_ITEM
        return starts, not are_items or len(starts) > _MOST_ITEMS

    def _choose(self, symbols: Ints, bounds: Ints, sizes: Ints, budget: int) -> dict[int, int]:
        """The pieces to keep, with their weights. The first and last stand only for themselves."""
        in_a_quarter = int(np.searchsorted(bounds, np.int32(budget // 4), "right")) - 1
        head = max(in_a_quarter, _FIRST_PIECES if sizes[0] < _LEAST_BUDGET else 1)
        weights = dict.fromkeys([*range(min(head, len(sizes))), len(sizes) - 1], 1)
        if head >= len(sizes) - 1:
            return weights
        starts, sizes = bounds[head:-1], sizes[head:-1]
        sorts, labels = labelled(
            np.add.reduceat(self._hashes[symbols], starts, dtype=np.uint32)[:-1]
        )
        if len(sorts) * min(int(sizes.mean()), _LEAST_BUDGET) > 2 * max(budget, 4 * _LEAST_BUDGET):
            self.is_exact = False
            labels = np.minimum.reduceat(self._rarity[symbols], starts)[:-1]
        total = int(sizes.sum())
        for _, members in grouped(labels):
            calls = int(sizes[members].sum())
            n = min(max(len(members) * budget * 3 // 4 // total, 1), len(members))
            chosen = members[self._random.choice(len(members), n, replace=False)]
            each, extra = divmod(max(round(calls * n / int(sizes[chosen].sum())), n), n)
            weights |= {head + at: each + (k < extra) for k, at in enumerate(chosen.tolist())}
        return weights
