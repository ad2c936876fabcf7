"""What transitions cost. A time worked out from these is a prediction, never a measurement."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Costs:
    source: str
    transition_ns: float
    graph_call_ns: float  # for each call that a graph makes
    cache_lookup_ns: float

    @classmethod
    def calibrated(cls, backend: str, times: Mapping[str, float | None]) -> "Costs":
        """From what `callfold calibrate` kept: its backend, and its warm or its cold times."""
        return cls(
            f"costs calibrated on this machine ({backend})",
            transition_ns=times["ecall"] or 0.0,
            graph_call_ns=times["graph_call"] or 0.0,
            cache_lookup_ns=times["cache_hit"] or 0.0,
        )

    @property
    def close_ns(self) -> float:
        """Calls further apart than this spend under a tenth of their time on transitions."""
        return 10 * self.transition_ns


_GHZ = 3.0
PUBLISHED = Costs(
    f"published SGX hardware costs (13,473 cycles a transition) at {_GHZ:g} GHz",
    transition_ns=13_473 / _GHZ,
    graph_call_ns=196 / _GHZ,
    cache_lookup_ns=109 / _GHZ,
)
