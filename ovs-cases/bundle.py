"""The Bundle variant's patch, made as a user would make it: record, suggest, patch."""

import sys
from collections.abc import Callable
from pathlib import Path

from callfold.ovs import EDL, HINTS, derived
from callfold.ovs.build import Compiled
from callfold.ovs.stage import digest, run, stage

SIZES = "1,2,4,8,16"


def generate_patch(port: Compiled, progress: Callable[[str], None], *, hot: bool) -> Path:
    """The diff for one channel. Its folder has the log of `callfold patch`."""

    def callfold_in(directory: Path, *arguments: str | Path) -> None:
        command = [sys.executable, "-m", "callfold.ui", *arguments]
        run(f"callfold {arguments[0]}", command, directory, directory / "build.log")

    def make_plan(directory: Path) -> None:
        progress("recording the slow switch, and planning")
        workload = [sys.executable, "-m", "callfold.ovs.workload", "--evict", "--sizes", SIZES]
        options = ["--edl", EDL, "--hints", HINTS, "--payloads", "--lossless"]
        callfold_in(directory, "record", "-o", "trace.db", *options, "--", *workload)
        callfold_in(directory, "suggest", "trace.db", "--source", tree, "-o", "plan.toml")

    def make_patch(directory: Path) -> None:
        progress("generating the patch")
        callfold_in(directory, "patch", plan, "--source", tree, "-o", "bundle.patch")

    tree = derived.export(port)
    plan = stage("plan", digest([tree.parent.name]), make_plan) / "plan.toml"
    return stage("patch", digest([plan.parent.name, str(hot)]), make_patch) / "bundle.patch"
