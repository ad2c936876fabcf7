"""Times the runtime against the hardware's limits, the HotCall Bundler, and plain ECalls."""

from pathlib import Path
from typing import NamedTuple

from callfold.toolchain import select_backend
from harness import NO_INJECTED_COST, build, figures, row, verdict


class Comparison(NamedTuple):
    """One case in which the runtime is compared with the HotCall Bundler.

    The Bundler is not part of this project, so its time is estimated as `ping_pongs` times one
    yardstick plus `bare_calls` times another. The two factors were fitted to runs of both libraries
    side by side (docs/performance.md).
    """

    title: str
    ping_pongs: float
    bare_calls: float
    max_ratio: float  # the target: the runtime's time divided by the Bundler's


AGAINST_BUNDLER = {
    "sequence": Comparison("each call of a graph of 16, built anew", 0.35, 35, 0.6),
    "loop": Comparison("each round of a FOR of 1,000", 0, 12, 1),
    "for_each": Comparison("each element of a FOR_EACH of 1,000", 0, 1.6, 1.5),
    "map": Comparison("each element of a MAP of 1,000", 0, 2.2, 1.5),
}
BUNDLER_HIT_FACTOR = (
    5.2  # the Bundler's cache hit as a multiple of a bare table's, fitted the same way
)
CORES_AND_CALLERS = ((1, 1), (2, 2), (2, 4), (2, 8))


def runtime(folder: Path) -> None:
    app, backend = build("runtime", folder), select_backend().name
    times = figures(app, **NO_INJECTED_COST)
    print(f"\nHotCall runtime ({backend}; no injected cost; medians of 31 interleaved rounds)")
    row("yardstick: two-thread ping-pong on one cache line", f"{times['ping_pong']:.1f} ns")
    row("yardstick: each call of a bare loop in the enclave", f"{times['bare_call']:.1f} ns")
    row("yardstick: a hit in a bare LRU table", f"{times['bare_hit']:.1f} ns")
    row("ordinary ECall", f"{times['ecall']:.1f} ns")
    _against("hot call", times["hot_call"], times["hot_call/ping_pong"], "the ping-pong", 1.5)
    for name, (what, ping_pongs, bare_calls, limit) in AGAINST_BUNDLER.items():
        bundler = ping_pongs * times["ping_pong"] + bare_calls * times["bare_call"]
        _against(what, times[name], times[name] / bundler, "the Bundler, estimated", limit)
    ratio = times["cache_hit/bare_hit"] / BUNDLER_HIT_FACTOR
    _against("cache hit, LRU, over 64 keys", times["cache_hit"], ratio, "the Bundler, estimated", 1)
    ratio = times["buffer/bare_bridge"]
    _against("each call with a buffer", times["buffer"], ratio, "its bridge", 1.3)

    # These runs keep the injected cost, because nothing could beat an ECall that costs nothing.
    print(f"\nThe hot route with no core to spare ({backend}; with its usual cost for a crossing)")
    for cores, callers in CORES_AND_CALLERS:
        contended = figures([*app, cores, callers])
        what = f"each call; callers: {callers}, cores: {cores}"
        _against(what, contended["hot"], contended["hot/plain"], "plain ECalls", 1.1)
    lone = figures([*app, "lone"])
    print(f"\nIdle workers ({backend}; with its usual cost for a crossing)")
    row("a call after 1 ms without one, hot route", f"{lone['hot']:.1f} ns")
    row("the same, dedicated route", f"{lone['dedicated']:.1f} ns", f"{lone['dedicated/hot']:.2f}×")
    idle = 100 * figures([*app, 2, 0])["idle"]
    row(
        "the hot route's workers, for a second",
        f"{idle:.2f}% of a core",
        verdict(idle, 1, "%"),
    )


def _against(what: str, time: float, ratio: float, name: str, limit: float) -> None:
    row(what, f"{time:.1f} ns", f"{ratio:.2f}× {name}; {verdict(ratio, limit, '×')}")
