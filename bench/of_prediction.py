"""Compares the cost model's predictions with replay, on the examples and on Open vSwitch."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from callfold.examples import EXAMPLES
from callfold.examples.traffic import write_capture
from callfold.ovs import EDL, HINTS
from callfold.paths import cache_dir
from callfold.store import read_trace
from harness import CALLFOLD, NO_INJECTED_COST, row, verdict

_PRELOAD_KINDS, _HOT = ("defer", "prefetch", "memoize"), "switchless"
_KIND_GROUPS = {
    "bundles": ("bundle",),
    "preload": _PRELOAD_KINDS,
    "hot preload": (*_PRELOAD_KINDS, _HOT),
}
_ROUNDS, _MAX_ERROR_PERCENT, _MAX_ERROR_PERCENT_ON_SDK = 15, 20, 25
# The machine counts as busy if one thread's elapsed time exceeds its CPU time by this factor.
_BUSY_RATIO = 1.1
_FLOWS, _MIN_REDUCTION = 100, 10
Environment = dict[str, str]


class Workload(NamedTuple):
    name: str
    edl: Path
    hints: Path | None
    program: Sequence[object]
    is_replayable: bool = True


def prediction(folder: Path) -> None:
    _run(dict(os.environ), "ovs", "build")
    # A separate cache keeps the user's calibration from being overwritten. The link into the usual
    # cache avoids building the switch again.
    (folder / "cache").mkdir()
    (folder / "cache/ovs").symlink_to(cache_dir() / "ovs")
    environment = {**os.environ, "CALLFOLD_CACHE": str(folder / "cache")}
    workloads = list(_workloads(folder, environment))
    tunings: list[Environment] = [{}]
    if not os.environ.get("SGX_SDK"):
        tunings.append(NO_INJECTED_COST)
    for tuning in tunings:
        tuned = environment | tuning
        calibration = json.loads(_run(tuned, "calibrate", "--json"))
        backend, has_cost = calibration["backend"], bool(calibration["injected_cycles"])
        print(f"\ntime saved, predicted for replayed ({backend}; medians of {_ROUNDS} runs)")
        limit = _MAX_ERROR_PERCENT if has_cost else _MAX_ERROR_PERCENT_ON_SDK
        for workload in workloads:
            _compare(folder, workload, tuned, None if tuning else limit)
        if not tuning:
            _deletion(folder, tuned)


def _workloads(folder: Path, environment: Environment) -> Iterator[Workload]:
    write_capture(capture := folder / "traffic.pcap")
    for name in ("flows", "kv", "packets", "tls"):
        example, out = EXAMPLES[name], folder / name
        _run(environment, "build", *example.build_options(), "-o", out)
        files = [capture, out / "forwarded.pcap"] if example.takes_pcap else []
        program = [out / "app", out / "enclave.signed.so", *files]
        yield Workload(name, example.edl, example.hints, program, example.replayable)
    options = ["--sizes", f"1,2,4,8,16,{_FLOWS}", "--phases", str(folder / "phases.json")]
    yield Workload(
        "Open vSwitch", EDL, HINTS, [sys.executable, "-m", "callfold.ovs.workload", *options]
    )


def _compare(folder: Path, workload: Workload, environment: Environment, limit: int | None) -> None:
    name, edl, hints, program, is_replayable = workload
    trace, plan, profile = folder / "trace.db", folder / "plan.toml", ("--profile", "calibrated")
    options = ["--edl", edl, *(["--hints", hints] if hints else []), "--payloads", "--lossless"]
    _run(environment, "record", "-f", "-o", trace, *options, "--", *program)
    advice = json.loads(
        _run(environment, "suggest", trace, "--no-search", *profile, "-o", plan, "--json")
    )
    for title, kinds in _KIND_GROUPS.items():
        chosen, is_hot = [s for s in advice["suggestions"] if s["kind"] in kinds], _HOT in kinds
        if not chosen or any(s["kind"] == _HOT for s in chosen) != is_hot:
            continue
        if not is_replayable and "bundle" in kinds:
            continue
        only = [f"--only={suggestion['id']}" for suggestion in chosen]
        replay = ["replay", trace, plan, *profile, *only, "--total", "--rounds", _ROUNDS, "--json"]
        command = [] if is_replayable else ["--", *program]
        plain, *_, folded = json.loads(_run(environment, *replay, *command))["variants"]
        # With one thread, CPU time is the time that an idle machine would take.
        clock = "measured_ns" if is_hot else "cpu_ns"
        predicted, measured = folded["predicted_ns_saved"], plain[clock] - folded[clock]
        error = 100 * (predicted - measured) / max(abs(measured), 1)
        if is_hot and plain["measured_ns"] > _BUSY_RATIO * plain["cpu_ns"]:
            judged = "not checked: the worker needs an idle machine"
        elif not limit:
            judged = "no target: a transition costs next to nothing"
        else:
            judged = verdict(abs(error), limit, "%")
        times = f"{predicted / 1e6:.2f} for {measured / 1e6:.2f} ms"
        row(f"{name}, {title}: {times}", f"{error:+.0f}%", judged)
        # A live program runs with deadlines, so its transitions may differ from the prediction.
        if is_replayable:
            saved, expected = folded["transitions_saved"], folded["predicted_transitions_saved"]
            holds = "holds" if saved == expected else "MISSED"
            row("  transitions saved", f"{saved:,}", f"target exactly {expected:,}: {holds}")


def _deletion(folder: Path, environment: Environment) -> None:
    """Prints the transitions saved when the switch deletes 100 flows.

    It reads the trace that was recorded last, which is the switch's.
    """
    trace, phases = folder / "trace.db", json.loads((folder / "phases.json").read_text())
    phase = next(p for p in phases if (p["name"], p["n"]) == ("delete", _FLOWS))
    origin = read_trace(trace).origin_ns
    start, end = ((phase[key] - origin) / 1e9 for key in ("start_ns", "end_ns"))
    options = ["--from", start, "--to", end, "--total", "--rounds", 1, "--json"]
    replayed = json.loads(_run(environment, "replay", trace, folder / "plan.toml", *options))
    plain, *_, folded = (variant["transitions"] for variant in replayed["variants"])
    holds = "holds" if plain >= _MIN_REDUCTION * folded else "MISSED"
    row(
        f"deleting {_FLOWS} flows: {plain:,} transitions become {folded:,}",
        f"{plain / folded:.0f}×",
        f"target at least {_MIN_REDUCTION}×, with the same results: {holds}",
    )


def _run(environment: Environment, *arguments: object) -> str:
    command = [*CALLFOLD, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if done.returncode:
        sys.exit(done.stderr or f"callfold {arguments[0]} failed")
    return done.stdout
