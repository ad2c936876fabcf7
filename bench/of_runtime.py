"""Times the runtime against the physical limit."""

from pathlib import Path

from callfold.toolchain import select_backend
from harness import NO_INJECTED_COST, build, figures, row


def runtime(folder: Path) -> None:
    app, backend = build("runtime", folder), select_backend().name
    times = figures(app, **NO_INJECTED_COST)
    print(f"\nHotCall runtime ({backend}; medians of 31 interleaved rounds)")
    row("yardstick: two-thread ping-pong on one cache line", f"{times['ping_pong']:.1f} ns")
    for name, what in {
        "ecall": "ordinary ECall",
        "hot_call": "hot call",
        "sequence": "each call of a hot graph of 16",
        "iterator": "each element of a hot FOR_EACH over 1,000",
        "cache_hit": "cache hit",
    }.items():
        row(what, f"{times[name]:.1f} ns", f"{times[name] / times['ping_pong']:.2f}× the ping-pong")
