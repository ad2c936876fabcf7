"""The counts that a prediction keeps for each suggestion."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Share:
    """What one suggestion saves and costs in a prediction. The counters are keyed by call name."""

    saved: int = 0  # the transitions that it saves
    saved_by_call: Counter[str] = field(default_factory=Counter)
    saved_ocalls: int = 0  # those of them that are OCalls which it posts or answers ahead
    bundled: int = 0  # calls that its graph made ahead
    output_bytes: int = 0  # the space for those calls' outputs, which wait for the program
    most_output_bytes: int = 0  # the greatest part of that in one run of the graph
    graphs: int = 0  # transitions that ran its graph, its queued calls or its getters
    # Its part of the remaining transitions, each of which pays the engine's overhead.
    engine_calls: float = 0
    misses: int = 0
    hits: Counter[str] = field(default_factory=Counter)
    fetched: Counter[str] = field(default_factory=Counter)
    used: Counter[str] = field(default_factory=Counter)  # fetched answers that the program used
    run_twice: Counter[str] = field(default_factory=Counter)  # OCalls, to answer them ahead once
    queued: Counter[str] = field(default_factory=Counter)
    hot: Counter[str] = field(default_factory=Counter)

    def save(self, name: str, transitions: int = 1) -> None:
        """Counts saved transitions of a call. One that the rewrite makes itself counts as -1."""
        self.saved += transitions
        self.saved_by_call[name] += transitions
