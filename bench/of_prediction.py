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

_TOTALS = ("preloaded", "bundled", "plan")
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
        print(f"\npredicted and replayed savings ({backend}; medians of {_ROUNDS} runs)")
        for workload in workloads:
            for variant in _replayed(folder, workload, tuned):
                if variant["name"] in _TOTALS and variant["folds"]:
                    _report(workload[0], variant)


def _workloads(folder: Path, environment: dict[str, str]) -> Iterator[Workload]:
    write_capture(capture := folder / "traffic.pcap")
    for name in ("flows", "kv", "packets"):
        example, out = EXAMPLES[name], folder / name
        _run(environment, "build", *example.build_options(), "-o", out)
        files = [capture, out / "forwarded.pcap"] if example.takes_pcap else []
        yield name, example.edl, example.hints, [out / "app", out / "enclave.signed.so", *files]
    workload = [sys.executable, "-m", "callfold.ovs.workload", "--sizes", "1,2,4,8,16,100"]
    yield "Open vSwitch", EDL, HINTS, workload


def _replayed(folder: Path, workload: Workload, environment: dict[str, str]) -> Any:
    _, edl, hints, program = workload
    trace, plan, profile = folder / "trace.db", folder / "plan.toml", ("--profile", "calibrated")
    options = ["--edl", edl, *(["--hints", hints] if hints else []), "--payloads", "--lossless"]
    _run(environment, "record", "-f", "-o", trace, *options, "--", *program)
    _run(environment, "suggest", trace, *profile, "-o", plan)
    replay = ["replay", trace, plan, *profile, "--total", "--rounds", _ROUNDS, "--json"]
    return json.loads(_run(environment, *replay))["variants"]


def _report(name: str, variant: dict[str, Any]) -> None:
    predicted, measured = variant["predicted_ns_saved"], variant["measured_ns_saved"]
    error = 100 * (predicted - measured) / max(abs(measured), 1)
    counts = variant["predicted_transitions_saved"], variant["transitions_saved"]
    exact = "the same" if counts[0] == counts[1] else f"MISSED, not {counts[1]:,}"
    row(
        f"{name}, {variant['name']}: {predicted / 1e6:.2f} ms for {measured / 1e6:.2f} ms",
        f"{error:+.0f}%",
        f"{verdict(abs(error), _MOST_ERROR, '%')}; {counts[0]:,} transitions, {exact}",
    )


def _run(environment: Any, *arguments: object) -> str:
    command = [*CALLFOLD, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if done.returncode:
        sys.exit(done.stderr or f"callfold {arguments[0]} failed")
    return done.stdout
