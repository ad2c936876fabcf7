"""What transitions cost. A time worked out from these is a prediction, never a measurement."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

_KB = 1024
_DIRECTIONS = ("in", "out", "in_out")


class Copies(NamedTuple):
    """Nanoseconds for each KB that a bridge copies, by the buffer's direction."""

    inward: float
    outward: float
    both: float


class EngineCosts(NamedTuple):
    """The nanoseconds that the engine's own work takes."""

    call: float  # what the engine adds to every ECall that is really made
    graph: float  # what it adds on top to an ECall that runs a graph, to build and load the graph
    queued: float  # the whole cost of a deferred call, apart from the call's own work
    fetched: float  # the same for a prefetched getter, including the storing of its answer
    kept_per_kb: float = 30  # copying and then wiping each KB of an output that waits in the host
    fresh_per_kb: float = 500  # what each KB costs on top of that, if its memory is new


# No published study gives the engine's costs, and they hardly depend on SGX. These figures come
# from `callfold calibrate` on the embedded simulator (see docs/performance.md).
DEFAULT_ENGINE_COSTS = EngineCosts(call=120, graph=450, queued=150, fetched=120)


@dataclass(frozen=True)
class Costs:
    source: str  # where the figures come from, in words for the report
    transition_ns: float  # an empty ECall, there and back
    ocall_ns: float
    hot_call_ns: float  # a round trip through the polling worker
    graph_call_ns: float  # for each call that a graph makes
    cache_lookup_ns: float  # a hit
    cache_miss_ns: float  # what a miss adds to the call: the search, and storing the answer
    ecall_copies: Copies
    ocall_copies: Copies
    engine: EngineCosts = DEFAULT_ENGINE_COSTS

    @classmethod
    def calibrated(cls, backend: str, times: Mapping[str, float | None]) -> "Costs":
        """Builds the costs from the warm or the cold times that `callfold calibrate` saved."""

        def time(name: str) -> float:
            return times.get(name) or 0.0

        def copies(kind: str) -> Copies:
            return Copies(*(time(f"{kind}_{direction}_per_kb") for direction in _DIRECTIONS))

        # An older calibration file lacks some or all of the engine's times.
        timed = (name for name in EngineCosts._fields if f"engine_{name}" in times)
        engine = DEFAULT_ENGINE_COSTS._replace(**{name: time(f"engine_{name}") for name in timed})
        return cls(
            f"costs calibrated on this machine ({backend})",
            transition_ns=time("ecall"),
            ocall_ns=time("ocall") or time("ecall"),
            # With no free core for a worker, a hot call falls back to an ECall.
            hot_call_ns=time("hot_call") or time("ecall"),
            graph_call_ns=time("graph_call"),
            cache_lookup_ns=time("engine_hit") or time("cache_hit"),
            cache_miss_ns=time("engine_miss") or 2 * time("cache_hit"),
            ecall_copies=copies("ecall"),
            ocall_copies=copies("ocall"),
            engine=engine,
        )

    @property
    def ecall_ns(self) -> float:
        return self.transition_ns

    @property
    def close_ns(self) -> float:
        """The longest gap at which two calls count as back to back.

        Calls that are further apart spend under a tenth of their time on transitions.
        """
        return 10 * self.transition_ns

    @property
    def short_ns(self) -> float:
        """The longest recorded duration at which a call counts as short.

        The duration includes the transition, so such a call does less work than a transition costs.
        """
        return 2 * self.transition_ns

    def crossing_ns(self, kind: str) -> float:
        return self.ocall_ns if kind == "ocall" else self.ecall_ns

    def keeping_ns(self, size: float, most_at_once: float) -> float:
        """Returns the time to keep `size` bytes of outputs until the program takes them.

        Their memory is reused, so only `most_at_once` is new.
        """
        return (self.engine.kept_per_kb * size + self.engine.fresh_per_kb * most_at_once) / _KB

    def copy_ns(self, kind: str, inward: bool, outward: bool, size: float) -> float:
        """Returns the time to copy `size` bytes of a buffer of an "ecall" or an "ocall"."""
        rates = self.ocall_copies if kind == "ocall" else self.ecall_copies
        if inward and outward:
            return rates.both * size / _KB
        if inward:
            return rates.inward * size / _KB
        return rates.outward * size / _KB if outward else 0.0


_GHZ = 3.0


def _ns(cycles: float) -> float:
    return cycles / _GHZ


# No study gives every figure. In every profile, the costs of copies come from the SecureKeeper
# study, and the costs of hot calls, graphs and caches come from the HotCall Bundler.
PUBLISHED = Costs(
    f"published SGX hardware costs (13,473 cycles a transition) at {_GHZ:g} GHz",
    transition_ns=_ns(13_473),
    ocall_ns=_ns(13_473),
    hot_call_ns=_ns(942),
    graph_call_ns=_ns(196),
    cache_lookup_ns=_ns(109),
    cache_miss_ns=_ns(2_213 - 942),  # The published cost of a miss includes a hot call.
    ecall_copies=Copies(_ns(1_429), _ns(1_995), _ns(2_309)),
    ocall_copies=Copies(_ns(3_054), _ns(2_249), _ns(4_188)),
)


def _published(transition_ns: float, what: str) -> Costs:
    source = f"published SGX hardware costs ({what}) at {_GHZ:g} GHz"
    return replace(PUBLISHED, source=source, transition_ns=transition_ns, ocall_ns=transition_ns)


PROFILES = {
    "published": PUBLISHED,
    "bundler": _published(_ns(16_000), "the HotCall Bundler's 16,000 cycles a transition"),
    "bundler-cold": _published(_ns(22_600), "the HotCall Bundler's 22,600 cycles, cold cache"),
    "tlsonsgx": _published(4_700, "TLSonSGX's 4.7 µs a small ECall"),
}
