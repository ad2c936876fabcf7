"""The Bundle variant's patch, made as a user would make it: record, suggest, patch."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from callfold import analyzer, edl, hotcall, store, suggest
from callfold.ovs import EDL, HINTS, ROOM, derived
from callfold.ovs.build import Compiled
from callfold.ovs.stage import digest, run, stage

_SIZES = "1,2,4,8,16"


def say_yes(path: Path) -> None:
    """The user's yes is the only change to the plan. docs/ovs.md says why it holds."""
    plan = store.read_plan(path)
    suggestions = tuple(
        replace(s, reorder=True) if isinstance(s, store.Bundle) else s for s in plan.suggestions
    )
    patching = replace(
        plan.patching,
        loops=tuple(replace(loop, reorder=True) for loop in plan.patching.loops),
        guesses=tuple(replace(guess, enabled=True) for guess in plan.patching.guesses),
    )
    store.write_plan(replace(plan, suggestions=suggestions, patching=patching), path)


def generate_patch(port: Compiled, source: Path | None, progress: Callable[[str], None]) -> Path:
    """The diff against `derived.export(port)`, which is that of Open vSwitch's `source`."""

    def callfold(directory: Path, *arguments: str | Path) -> None:
        command = [sys.executable, "-m", "callfold.ui", *arguments]
        run(f"callfold {arguments[0]}", command, directory, directory / "build.log")

    def make_plan(directory: Path) -> None:
        progress("recording the slow switch, and making a plan")
        workload = [sys.executable, "-m", "callfold.ovs.workload", "--evict"]
        workload += ["--sizes", _SIZES, *(["--source", str(source.absolute())] if source else [])]
        options = ["--edl", str(EDL), "--hints", str(HINTS), "--payloads", "--lossless"]
        callfold(directory, "record", "-o", "trace.db", *options, "--", *workload)
        callfold(directory, "suggest", "trace.db", "--source", tree, "-o", "plan.toml")
        say_yes(directory / "plan.toml")

    def make_patch(directory: Path) -> None:
        progress("generating the patch")
        callfold(directory, "patch", plan / "plan.toml", "--source", tree, "-o", "bundle.patch")

    tree = derived.export(port)
    rooms = [Path(room.__path__[0]) for room in (edl, store, analyzer, suggest, hotcall)]
    code = [file for room in rooms for file in sorted(room.rglob("*.py"))]
    planning = [file for file in code if file.parent.name != "patch"]
    inputs = [Path(__file__), ROOM / "workload.py", *planning]
    plan = stage("plan", digest([tree.parent.name, *inputs]), make_plan)
    return stage("patch", digest([plan.name, *code]), make_patch) / "bundle.patch"
