"""Times the runtime against the physical limit, the HotCall Bundler, and plain ECalls."""

from pathlib import Path

from callfold.toolchain import select_backend
from harness import NO_INJECTED_COST, build, figures, row, verdict

# The Bundler is not part of this project, so its times are estimated as so many ping-pongs plus so
# many bare calls, fitted with the two side by side (docs/performance.md). The last is the target.
AGAINST_BUNDLER = {
    "sequence": ("each call of a graph of 16, built anew", 0.35, 35, 0.6),
    "loop": ("each round of a FOR of 1,000", 0, 12, 1),
    "for_each": ("each element of a FOR_EACH of 1,000", 0, 1.6, 1.5),
    "map": ("each element of a MAP of 1,000", 0, 2.2, 1.5),
}
BUNDLERS_HIT = 5.2  # bare hits, likewise
CROWDS = ((1, 1), (2, 2), (2, 4), (2, 8))  # cores and callers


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
    ratio = times["cache_hit/bare_hit"] / BUNDLERS_HIT
    _against("cache hit, LRU, over 64 keys", times["cache_hit"], ratio, "the Bundler, estimated", 1)
    ratio = times["buffer/bare_bridge"]
    _against("each call with a buffer", times["buffer"], ratio, "its bridge", 1.3)

    # An ECall that costs nothing could not be compared with any way around it.
    print(f"\nThe hot route with no core to spare ({backend}; with its usual cost for a crossing)")
    for cores, callers in CROWDS:
        crowd = figures([*app, cores, callers])
        what = f"each call; callers: {callers}, cores: {cores}"
        _against(what, crowd["hot"], crowd["hot/plain"], "plain ECalls", 1.1)
    idle = 100 * figures([*app, 2, 0])["idle"]
    row("both workers, idle for a second", f"{idle:.2f}% of a core", verdict(idle, 1, "%"))


def _against(what: str, time: float, ratio: float, name: str, limit: float) -> None:
    row(what, f"{time:.1f} ns", f"{ratio:.2f}× {name}; {verdict(ratio, limit, '×')}")
