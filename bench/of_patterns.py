"""Measures the analyzer's recall and precision, and checks its pass-or-fail targets."""

import subprocess
import sys
from pathlib import Path

from harness import row

_TESTS = Path(__file__).resolve().parent.parent / "tests"
# A test decides each of these targets. The values are the test's file and a part of its name.
_TESTED_TARGETS = {
    "formulas from 1 to 16 flows predict 100 exactly": ("ovs/test_folding.py", "formulas_from"),
    "sgx-perf's trace gives the five known formulas": ("store/trace/test_import.py", "public_sgx"),
    "random calls give no pattern": ("analyzer/test_bursts.py", "random_calls"),
    "a mutator with one result is never memoized": ("suggest/test_choices.py", "a_mutator"),
    "no cache that the trace contradicts": ("suggest/test_choices.py", "trace_contradicts"),
    "rings and batches leave nothing to fold": ("end_to_end/test_examples.py", "nothing_to_fold"),
}


def patterns(folder: Path) -> None:
    print(flush=True)
    subprocess.run([sys.executable, "-m", "planted", "--keep", folder], cwd=_TESTS, check=True)
    print("\ntargets that a test decides")
    for target, (file, name) in _TESTED_TARGETS.items():
        row(target, "", _outcome(file, name))


def _outcome(file: str, name: str) -> str:
    command = [sys.executable, "-m", "pytest", "-q", "-rs", str(_TESTS / file), "-k", name]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        return f"MISSED: see pytest tests/{file} -k {name}"
    skipped = (line for line in done.stdout.splitlines() if line.startswith("SKIPPED"))
    return next((f"not checked: it {line.split(': ', 1)[1]}" for line in skipped), "holds")
