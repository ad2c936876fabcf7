"""Decides when a graph that only asks getters runs, and for which rounds of its loop.

The graph first runs when the loop makes a call that no cache answers, since a loop whose answers
are all cached needs no transition. A graph of the form `asking-again` may run a few more times,
when the loop's own calls have invalidated its answers. The engine (hotcall/engine/ahead) must
decide in the same way.
"""

from collections.abc import Callable

from callfold.predict.accounts import Account
from callfold.predict.graph_runs import GraphRun, Round
from callfold.predict.simulated_caches import Key
from callfold.store.plan.bundle_graph import BATCH, BundleGraph
from callfold.store.plan.plan import ASKING_AGAIN
from callfold.store.trace.calls import Call

_MAX_RETRIES = 4
_MIN_REMEMBERED_ROUNDS = 32  # shorter loops cost little beside their transition

# For each graph, the calls and keys of each round of the last long loop that it ran for.
PastLoops = dict[BundleGraph, list[list[tuple[str, Key]]]]


class AskingLoop:
    """The state of one execution of a loop whose graph only asks getters."""

    def __init__(self, graph_run: GraphRun, past: PastLoops, account: Account) -> None:
        self.graph, self.account, self.has_run = graph_run.graph, account, False
        self._rounds, self._past, self._first = graph_run.rounds, past, 0
        self._asks_again = self.graph.bundle.form == ASKING_AGAIN and len(self._rounds) <= BATCH
        self._retries_left = _MAX_RETRIES if self._asks_again else 0

    def rounds_at_first_miss(self, is_cached: Callable[[Call], bool]) -> list[Round]:
        """Returns the rounds to ask at the loop's first call that no cache answers.

        That is normally the first batch. If the loop repeats the previous one and at least half of
        its rounds are still cached, it is only the rounds that lack an answer.
        """
        self.has_run, rounds = True, self._rounds
        is_long = len(rounds) >= _MIN_REMEMBERED_ROUNDS
        if self._asks_again and is_long and not self.graph.depends_on_results:
            asked = [[(call.name, call.inputs()) for call in each.values()] for each in rounds]
            asked_before = self._past.get(self.graph)
            self._past[self.graph] = asked
            missing = [each for each in rounds if not all(map(is_cached, each.values()))]
            if asked == asked_before and len(missing) <= len(rounds) // 2:
                return missing
        return rounds[:BATCH]

    def rounds_at_later_miss(self, missed: Call) -> list[Round]:
        """Returns the rounds to ask again when a getter misses although the graph has run.

        Whatever invalidated that answer may have invalidated those of the remaining rounds too.
        """
        if not self._retries_left or all(step.call != missed.name for step in self.graph.steps):
            return []
        self._retries_left -= 1
        first = self._round_of(missed)
        if first + 1 >= len(self._rounds):
            return []
        self._first = first
        return self._rounds[first:]

    def _round_of(self, missed: Call) -> int:
        """Returns the round from which to ask again, or the number of rounds if there is none.

        This is the last round that asks `missed`, provided that `missed` is its first getter. If
        the round asks something else first, the loop may have destroyed that getter's handle
        already.
        """
        for number in reversed(range(self._first, len(self._rounds))):
            for position, call in reversed(list(enumerate(self._rounds[number].values()))):
                if call.name == missed.name and call.inputs() == missed.inputs():
                    return len(self._rounds) if position else number
        return len(self._rounds)
