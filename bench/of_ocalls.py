"""Times OCalls under `callfold run`: one that is posted, one answered ahead, and one not folded."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from callfold.store import read_plan, write_plan
from callfold.toolchain import EnclaveSpec, build_enclave, select_backend
from harness import CALLFOLD, HERE, build, figures, row, verdict

SOURCE = HERE / "ocalls"
EDL = SOURCE / "ocalls.edl"
CROSSING_CYCLES = 13_473
FOLDS = {"post": ["ocall_log"], "answer": ["ocall_ask"]}


def ocalls(folder: Path) -> None:
    app = build("ocalls", folder)
    plan = _plan(app, folder)
    command = [*CALLFOLD, "run", plan, "--", *app, _yardstick(app[0], plan, folder)]
    cycles = figures(command, CALLFOLD_SIM_CYCLES=str(CROSSING_CYCLES))

    print(f"\nOCalls under a plan ({select_backend().name}; medians of 31 interleaved rounds)")
    row("yardstick: an OCall without the engine", _shown(cycles["plain"]))
    ratio = cycles["unfolded/plain"]
    remark = f"{ratio:.3f}× the yardstick; {verdict(ratio, 1.02, '×')}"
    row("an OCall that is not folded", _shown(cycles["unfolded"]), remark)
    posted = cycles["posted"]
    remark = f"{_share(posted)}; {verdict(posted / CROSSING_CYCLES, 0.05, '×')}"
    row("a posted OCall with a string of 64 bytes", _shown(posted), remark)
    answered = (cycles["with_answer/unfolded"] - 1) * cycles["unfolded"]
    row("an OCall that is answered ahead", _shown(answered), _share(answered))


def _plan(app: list[str], folder: Path) -> Path:
    """Records the program, and keeps those of its suggestions that are to be timed."""
    trace, path = folder / "trace.db", folder / "plan.toml"
    for words in (
        ["record", "-o", trace, "--edl", EDL, "--payloads", "--lossless", "--", *app],
        ["suggest", trace, "--source", SOURCE, "-o", path],
    ):
        subprocess.run([*CALLFOLD, *map(str, words)], capture_output=True, check=True)
    plan = read_plan(path)
    kept = tuple(each for each in plan.suggestions if each.enabled and each.kind in FOLDS)
    if {each.kind: each.calls for each in kept} != FOLDS:
        sys.exit("the plan does not post ocall_log and answer ocall_ask ahead")
    write_plan(replace(plan, suggestions=kept), path)
    return path


def _yardstick(program: str, plan: Path, folder: Path) -> Path:
    """Builds the same enclave with an empty constructor added, so the plan does not fit it."""
    added = folder / "constructor.c"
    added.write_text('__attribute__((constructor)) static void differ(void) { __asm__("nop"); }\n')
    spec = EnclaveSpec(EDL, [SOURCE / "enclave.c", added])
    enclave = build_enclave(spec, folder / "yardstick").enclave
    command = [*CALLFOLD, "run", str(plan), "--", program, str(enclave)]
    if b"is not folded" not in subprocess.run(command, capture_output=True, check=False).stderr:
        sys.exit("the plan fits the yardstick's enclave too")
    return enclave


def _shown(cycles: float) -> str:
    return f"{cycles:,.0f} cycles"


def _share(cycles: float) -> str:
    return f"{cycles / CROSSING_CYCLES:.3f}× a crossing of {CROSSING_CYCLES:,} cycles"
