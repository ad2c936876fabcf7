"""Chooses the calls of an excerpt, from the outermost loops inwards."""

import numpy as np

from callfold.store.arrays import Ints, counted, grouped, labelled, looked_up, narrowed, rows_of

# What lies before a call. A seam is a depth in the stack, times three, plus one of these.
PAUSE, ROUND, NEXT_ITEM = range(3)
NEW_RUN, NO_SEAM = 0, np.iinfo(np.int16).max
_LEAST_BUDGET = 128
_FIRST_PIECES = 4
_MOST_ITEMS = 256  # of one function; only recursion gives more
_LEAST_ROUNDS = 16


class Thinner:
    """`symbols` numbers each call's place, and `seams` says what lies before it."""

    def __init__(self, symbols: Ints, seams: Ints) -> None:
        self.kept: list[tuple[int, int, int]] = []  # each a start, an end and a weight
        self.is_exact = True
        self._symbols = symbols
        self._seams = seams
        self._random = np.random.default_rng(0)
        n_symbols = int(symbols.max()) + 1
        self._hashes = self._random.integers(1 << 32, size=n_symbols, dtype=np.uint32)
        self.counts = counted(symbols, n_symbols)
        self._rarity = narrowed(np.argsort(np.argsort(self.counts)))  # 0 for the rarest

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
        if outermost == NO_SEAM:
            # With no stacks, the rarest call that comes often is taken to begin a round.
            symbols = self._symbols[start:end]
            counts = counted(symbols, len(self._hashes))
            least = min(max(_LEAST_ROUNDS, len(symbols) // 100), int(counts.max()))
            begins = symbols == np.where(counts >= least, counts, len(symbols) + 1).argmin()
        else:
            begins = self._seams[start:end] == outermost
        begins[0] = True
        starts = rows_of(begins)
        are_items = outermost != NO_SEAM and outermost % 3 == NEXT_ITEM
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
            np.add.reduceat(looked_up(self._hashes, symbols), starts, dtype=np.uint32)[:-1]
        )
        if len(sorts) * min(int(sizes.mean()), _LEAST_BUDGET) > 2 * max(budget, 4 * _LEAST_BUDGET):
            self.is_exact = False
            labels = np.minimum.reduceat(looked_up(self._rarity, symbols), starts)[:-1]
        total = int(sizes.sum())
        for _, members in grouped(labels):
            calls = int(sizes[members].sum())
            n = min(max(len(members) * budget * 3 // 4 // total, 1), len(members))
            chosen = members[self._random.choice(len(members), n, replace=False)]
            each, extra = divmod(max(round(calls * n / int(sizes[chosen].sum())), n), n)
            weights |= {head + at: each + (k < extra) for k, at in enumerate(chosen.tolist())}
        return weights
