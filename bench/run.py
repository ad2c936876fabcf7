"""`make bench`: each cost beside a yardstick that was timed in the same run."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from callfold.store import read_trace
from callfold.toolchain import EnclaveSpec, build_app, build_enclave

HERE = Path(__file__).parent
CALLFOLD = [sys.executable, "-m", "callfold.ui"]


def build(name: str, folder: Path, ldflags: Sequence[str] = ()) -> list[str]:
    source = HERE / name
    built = build_enclave(
        EnclaveSpec(source / f"{name}.edl", [source / "enclave.c"]), folder / name
    )
    app = build_app([source / "app.c"], built, ["-D_GNU_SOURCE"], ldflags)
    return [str(app), str(built.enclave)]


def medians(command: Sequence[str]) -> dict[str, float]:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr or f"{command[0]} failed")
    return {name: float(time) for name, time in map(str.split, done.stdout.splitlines())}


def row(what: str, time: float, yardstick: float = 0, against: str = "") -> None:
    ratio = f"{time / yardstick:6.2f}× {against}" if yardstick else ""
    print(f"  {what:<50}{time:9.1f} ns  {ratio}".rstrip())


def tracer(folder: Path) -> None:
    app, trace = build("tracer", folder, ["-lunwind", "-ldl"]), folder / "trace.db"
    edl = HERE / "tracer/tracer.edl"
    times = medians([*CALLFOLD, "record", "-o", str(trace), "--edl", str(edl), "--", *app])
    recorded = read_trace(trace)
    print(f"Backend: {recorded.backend}. Measured: medians of 31 interleaved rounds.\n\nTracer")
    row("yardstick: unw_backtrace of 16 frames", times["unwind"])
    added = times["traced"] - times["untraced"]
    row("added to an ECall, with stack and arguments", added, times["unwind"], "the unwind")
    size = trace.stat().st_size / len(recorded.calls)
    print(
        f"  {len(recorded.calls):,} calls recorded, {recorded.lost:,} lost, {size:.0f} bytes each"
    )


def runtime(folder: Path) -> None:
    times = medians(build("runtime", folder))
    print("\nHotCall runtime")
    row("yardstick: two-thread ping-pong on one cache line", times["ping_pong"])
    for name, what in {
        "ecall": "ordinary ECall",
        "hot_call": "hot call",
        "sequence": "each call of a hot graph of 16",
        "iterator": "each element of a hot FOR_EACH over 1,000",
        "cache_hit": "cache hit",
    }.items():
        row(what, times[name], times["ping_pong"], "the ping-pong")


def main() -> None:
    # An injected cost would only bury the differences that are measured here in noise.
    os.environ["CALLFOLD_SIM_CYCLES"] = "0"
    with tempfile.TemporaryDirectory(prefix="callfold-bench-") as folder:
        tracer(Path(folder))
        runtime(Path(folder))


if __name__ == "__main__":
    main()
