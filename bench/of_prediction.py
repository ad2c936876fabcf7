"""Holds the cost model's predictions against replay, on the examples and on Open vSwitch."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from callfold.examples import EXAMPLES
from callfold.examples.traffic import write_capture
from callfold.ovs import EDL, HINTS
from callfold.paths import cache_dir
from harness import CALLFOLD, NO_INJECTED_COST, row, verdict

_CACHES = ("defer", "prefetch", "memoize")
_PARTS = {"bundles": ("bundle",), "preload": _CACHES, "hot preload": (*_CACHES, "switchless")}
_ROUNDS, _MOST_ERROR = 15, 20
Workload = tuple[str, Path, Path | None, Sequence[object]]


def prediction(folder: Path) -> None:
    _run(os.environ, "ovs", "build")
    # A cache of its own spares the user's calibration, and the link spares a build of the switch.
    (folder / "cache").mkdir()
    (folder / "cache/ovs").symlink_to(cache_dir() / "ovs")
    environment = {**os.environ, "CALLFOLD_CACHE": str(folder / "cache")}
    workloads = list(_workloads(folder, environment))
    for tuning in [{}, NO_INJECTED_COST] if not os.environ.get("SGX_SDK") else [{}]:
        tuned = environment | tuning
        backend = json.loads(_run(tuned, "calibrate", "--json"))["backend"]
        print(f"\ntime saved, predicted for replayed ({backend}; medians of {_ROUNDS} runs)")
        for workload in workloads:
            _compare(folder, workload, tuned)


def _workloads(folder: Path, environment: dict[str, str]) -> Iterator[Workload]:
    write_capture(capture := folder / "traffic.pcap")
    for name in ("flows", "kv", "packets"):
        example, out = EXAMPLES[name], folder / name
        _run(environment, "build", *example.build_options(), "-o", out)
        files = [capture, out / "forwarded.pcap"] if example.takes_pcap else []
        yield name, example.edl, example.hints, [out / "app", out / "enclave.signed.so", *files]
    workload = [sys.executable, "-m", "callfold.ovs.workload", "--sizes", "1,2,4,8,16,100"]
    yield "Open vSwitch", EDL, HINTS, workload


def _compare(folder: Path, workload: Workload, environment: dict[str, str]) -> None:
    name, edl, hints, program = workload
    trace, plan, profile = folder / "trace.db", folder / "plan.toml", ("--profile", "calibrated")
    options = ["--edl", edl, *(["--hints", hints] if hints else []), "--payloads", "--lossless"]
    _run(environment, "record", "-f", "-o", trace, *options, "--", *program)
    advice = json.loads(_run(environment, "suggest", trace, *profile, "-o", plan, "--json"))
    for title, kinds in _PARTS.items():
        chosen = [s for s in advice["suggestions"] if s["kind"] in kinds]
        if chosen and any(s["kind"] == "switchless" for s in chosen) == ("switchless" in kinds):
            only = [f"--only={suggestion['id']}" for suggestion in chosen]
            replay = ["replay", trace, plan, *profile, *only, "--total", "--rounds", _ROUNDS]
            plain, *_, folded = json.loads(_run(environment, *replay, "--json"))["variants"]
            # With one thread, CPU time is the time that an idle machine would take.
            clock = "measured_ns" if "switchless" in kinds else "cpu_ns"
            _report(f"{name}, {title}", folded, plain[clock] - folded[clock])


def _report(title: str, variant: dict[str, Any], measured: float) -> None:
    predicted = variant["predicted_ns_saved"]
    error = 100 * (predicted - measured) / max(abs(measured), 1)
    counts = variant["predicted_transitions_saved"], variant["transitions_saved"]
    exact = "the same" if counts[0] == counts[1] else f"MISSED, not {counts[1]:,}"
    row(
        f"{title}: {predicted / 1e6:.2f} for {measured / 1e6:.2f} ms",
        f"{error:+.0f}%",
        f"{verdict(abs(error), _MOST_ERROR, '%')}; {counts[0]:,} transitions, {exact}",
    )


def _run(environment: Any, *arguments: object) -> str:
    command = [*CALLFOLD, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if done.returncode:
        sys.exit(done.stderr or f"callfold {arguments[0]} failed")
    return done.stdout
