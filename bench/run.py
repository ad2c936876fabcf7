"""`make bench`: each cost beside a yardstick that was timed in the same run."""

import os
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import click

from callfold.toolchain import EnclaveSpec, build_app, build_enclave
from callfold.tracer.target import preloading

HERE = Path(__file__).parent
CALLFOLD = [sys.executable, "-m", "callfold.ui"]
# An injected cost would only bury in noise the differences that are timed here.
NO_INJECTED_COST = {"CALLFOLD_SIM_CYCLES": "0"}


def build(name: str, folder: Path, ldflags: Sequence[str] = ()) -> list[str]:
    source = HERE / name
    built = build_enclave(
        EnclaveSpec(source / f"{name}.edl", [source / "enclave.c"]), folder / name
    )
    app = build_app([source / "app.c"], built, ["-D_GNU_SOURCE"], ldflags)
    return [str(app), str(built.enclave)]


def figures(command: Sequence[object], **environment: str) -> dict[str, float]:
    done = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        env=os.environ | environment,
        check=False,
    )
    if done.returncode:
        sys.exit(done.stderr or f"{command[0]} failed")
    return {name: float(value) for name, value in map(str.split, done.stdout.splitlines())}


def row(what: str, figure: str, remark: str = "") -> None:
    print(f"  {what:<50}{figure:>12}  {remark}".rstrip(), flush=True)


def verdict(value: float, limit: float, unit: str) -> str:
    return f"target at most {limit:g}{unit}: {'holds' if value <= limit else 'MISSED'}"


def record(trace: Path, app: Sequence[object]) -> list[object]:
    return [*CALLFOLD, "record", "-o", trace, "--edl", HERE / "tracer/tracer.edl", "--", *app]


def summary(trace: Path) -> tuple[int, int, str]:
    """The calls recorded, the calls lost, and the backend."""
    with closing(sqlite3.connect(trace)) as db:
        calls, lost, backend = db.execute(
            "SELECT (SELECT count(arguments) FROM calls), value, backend"
            " FROM meta, enclaves WHERE key = 'lost'"
        ).fetchone()
    return calls, lost, backend


def tracer(app: list[str], folder: Path) -> None:
    recording = figures(record(folder / "timed.db", app), **NO_INJECTED_COST)
    dormant = figures(app, **preloading(), **NO_INJECTED_COST)
    calls, lost, backend = summary(folder / "timed.db")
    if lost or not calls:
        sys.exit("the tracer did not record every timed call with its arguments")
    print(f"Tracer ({backend}; medians of 31 interleaved rounds)")
    row("yardstick: unw_backtrace of 16 frames", f"{recording['unwind']:.1f} ns")
    for what, times, limit in (
        ("added to an ECall, with stack and arguments", recording, 1.5),
        ("added to an ECall, dormant", dormant, 0.05),
    ):
        added = times["added"]
        ratio = added / times["unwind"]
        row(what, f"{added:.1f} ns", f"{ratio:.2f}× the unwind; {verdict(ratio, limit, '×')}")


def flood(app: list[str], folder: Path, n: int) -> None:
    trace = folder / "flood.db"
    growth = figures(record(trace, [*app, n]))["growth_kib"] / 1024
    calls, lost, backend = summary(trace)
    size = trace.stat().st_size / calls
    print(f"\n{n:,} calls back to back ({backend})")
    row("lost", f"{n - calls:,}", verdict(max(lost, n - calls), 0, ""))
    row("growth of the program's memory", f"{growth:.1f} MiB", verdict(growth, 8, " MiB"))
    row("trace for each call", f"{size:.1f} B", verdict(size, 60, " B"))


def runtime(app: list[str], backend: str) -> None:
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


@click.command()
@click.option(
    "--calls", default=20_000_000, show_default=True, help="Calls in the flood; 0 skips it."
)
def main(calls: int) -> None:
    with tempfile.TemporaryDirectory(prefix="callfold-bench-") as name:
        folder = Path(name)
        traced = build("tracer", folder, ["-lunwind", "-ldl"])
        tracer(traced, folder)
        runtime(build("runtime", folder), summary(folder / "timed.db")[2])
        if calls:
            flood(traced, folder, calls)


if __name__ == "__main__":
    main()
