"""Measures what calls cost on this machine, and keeps the result for the cost model."""

import hashlib
import json
import math
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import asdict, dataclass
from datetime import datetime, timezone
from pathlib import Path
from statistics import median

from callfold.edl import lay_out, read_edl
from callfold.errors import CallfoldError
from callfold.hotcall import INCLUDE_DIR
from callfold.hotcall.run.calibration_plan import open_calibration_session
from callfold.paths import cache_dir, replacing
from callfold.toolchain.backend import Backend, EnclaveSpec
from callfold.toolchain.build_steps import build_app, build_enclave, select_backend

FORMAT = 1
_PROBE = Path(__file__).with_name("probe")
_REQUIRED_KEYS = ("ecall", "graph_call", "cache_hit")
_CACHE_SIZES = Path("/sys/devices/system/cpu/cpu0/cache")
_MIN_SWEEP_BYTES, _MAX_SWEEP_BYTES = 16 << 20, 256 << 20


@dataclass(frozen=True)
class Calibration:
    """The measured cost of each kind of call, as a median in nanoseconds.

    `warm` is measured with warm CPU caches, and `cold` after emptying them. A cost that could not
    be measured is None.
    """

    backend: str
    injected_cycles: int  # the simulator's delay for each transition, which the times include
    processor: str
    date: str
    sweep_bytes: int  # how much memory is written before each cold call, to empty the caches
    warm: dict[str, float | None]
    cold: dict[str, float | None]
    format: int = FORMAT


def run_calibration(backend: Backend) -> Calibration:
    sweep_bytes = _sweep_bytes()
    description, *lines = _probe(backend, sweep_bytes).splitlines()
    samples: dict[str, dict[str, list[float]]] = {"warm": {}, "cold": {}}
    for state, name, value in map(str.split, lines):
        samples[state].setdefault(name, []).append(float(value))
    warm = {name: _median_cost(name, times) for name, times in samples["warm"].items()}
    cold = {name: _median_cost(name, times) for name, times in samples["cold"].items()}
    if warm["hot_call"] is None:
        cold["hot_call"] = None
    injected = re.search(r"(\d+) injected cycles", description)
    return Calibration(
        backend=description or backend.name,
        injected_cycles=int(injected[1]) if injected else 0,
        processor=_processor(),
        date=datetime.now(timezone.utc).strftime("%Y-%m-%d"),
        sweep_bytes=sweep_bytes,
        warm=warm,
        cold=cold,
    )


def _probe(backend: Backend, sweep_bytes: int) -> str:
    """Builds and runs the program in probe/, and returns what it prints.

    The program loads its enclave twice. The engine applies a plan to the second copy, so that the
    engine's own costs are timed too.
    """
    spec = EnclaveSpec(_PROBE / "probe.edl", [_PROBE / "enclave.c"], heap_bytes=1 << 20)
    search_path = [INCLUDE_DIR, *backend.include_dirs]
    layout = lay_out(read_edl(spec.edl, search_path), search_path)
    with tempfile.TemporaryDirectory(prefix="callfold-") as folder:
        built = build_enclave(spec, Path(folder), backend)
        app = build_app([_PROBE / "app.c"], built, ["-D_GNU_SOURCE"], ["-ldl"])
        folded = Path(shutil.copy(built.enclave, Path(folder, "folded.so")))
        with open_calibration_session(layout, folded) as session:
            command = [str(app), str(built.enclave), str(folded), str(sweep_bytes)]
            done = subprocess.run(
                command, env=session.environment, capture_output=True, text=True, check=False
            )
            tallies = session.tallies
    is_folded = any(t.applied for t in tallies) and not any(t.failure for t in tallies)
    if done.returncode or not is_folded:
        failure = f"exit status {done.returncode}" if done.returncode else "nothing was folded"
        reason = done.stderr.strip() or failure
        raise CallfoldError(f"cannot calibrate on {backend.name}: {reason}; try callfold doctor")
    return done.stdout


def save_calibration(calibration: Calibration, backend: Backend) -> Path:
    path = _path(backend)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as new:
        new.write_text(json.dumps(asdict(calibration), indent=2) + "\n", encoding="utf-8")
    return path


def load_calibration(backend: Backend | None = None) -> Calibration | None:
    """Returns the last calibration for this backend, injected cost and processor.

    Returns None if there is none, or if its file is damaged.
    """
    try:
        kept = Calibration(**json.loads(_path(backend or select_backend()).read_bytes()))
        times = [
            *(kept.warm[name] for name in _REQUIRED_KEYS),
            *kept.warm.values(),
            *kept.cold.values(),
        ]
        usable = kept.format == FORMAT and all(map(_is_time, times))
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        return None
    return kept if usable else None


def _is_time(value: object) -> bool:
    return value is None or (isinstance(value, int | float) and 0 <= value < math.inf)


def _median_cost(name: str, samples: list[float]) -> float | None:
    if name == "hot_call":  # A sample is negative if the worker was not polling.
        samples = [sample for sample in samples if sample >= 0]
    # Some costs are the difference of two times, and noise can make them zero or negative.
    return round(median(samples), 1) if samples and median(samples) > 0 else None


def _path(backend: Backend) -> Path:
    """Returns the calibration's file.

    Machines may share a home folder, so it depends on the CPU.
    """
    key = repr((backend.name, backend.app_ldflags, backend.tuning, _processor()))
    return cache_dir() / "calibration" / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"


def _processor() -> str:
    try:
        found = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    except OSError:
        found = None
    return found[1] if found else os.uname().machine


def _sweep_bytes() -> int:
    """Returns twice the size of the largest CPU cache, within bounds that keep the run short."""
    sizes = [path.read_text().strip() for path in _CACHE_SIZES.glob("index*/size")]
    largest = max((int(size[:-1]) << 10 for size in sizes if size.endswith("K")), default=0)
    return min(max(2 * largest, _MIN_SWEEP_BYTES), _MAX_SWEEP_BYTES)
