"""Generates the Bundle variant's patch as a user would: by record, suggest and patch."""

import sys
from collections.abc import Callable
from pathlib import Path

from callfold import analyzer, edl, hotcall, predict, store, suggest
from callfold.ovs import EDL, HINTS, ROOT
from callfold.ovs.builds import derived
from callfold.ovs.builds.cached_step import cached_step, digest, run
from callfold.ovs.builds.switch_build import CompiledSwitch

_SIZES = "1,2,4,8,16"
_PACKETS = "32"
# docs/patching-a-switch.md says why each of these assumptions holds for the switch.
_VOUCHED = (
    "readable",
    "unchanged",
    "unseen-code",
    "unobserved",
    "no-exit",
    "round-trip:ft_eviction_choose",
    "undoable:ft_rule_clone",
    "harmless:ft_rule_clone",
    "harmless:ft_rule_find_identical",
)


def generate_patch(
    port: CompiledSwitch, source: Path | None, progress: Callable[[str], None]
) -> Path:
    """Returns the path of the diff, which applies to `derived.export(port)`.

    `source` is the Open vSwitch tree that `port` was built from, or None for Debian's.
    """

    def callfold(directory: Path, *arguments: str | Path) -> None:
        command = [sys.executable, "-m", "callfold.ui", *arguments]
        run(f"callfold {arguments[0]}", command, directory, directory / "build.log")

    def make_plan(directory: Path) -> None:
        progress("recording the slow switch, and making a plan")
        workload = [sys.executable, "-m", "callfold.ovs.workload", "--evict"]
        workload += ["--sizes", _SIZES, "--pipeline", _PACKETS]
        workload += ["--source", str(source.absolute())] if source else []
        options = ["--edl", str(EDL), "--hints", str(HINTS), "--payloads", "--lossless"]
        callfold(directory, "record", "-o", "trace.db", *options, "--", *workload)
        callfold(directory, "suggest", "trace.db", "--source", tree, "-o", "plan.toml")

    def make_patch(directory: Path) -> None:
        progress("generating the patch")
        options = ["--source", str(tree), "-o", "bundle.patch"]
        options += [f"--vouch={name}" for name in _VOUCHED]
        callfold(directory, "patch", plan / "plan.toml", *options)

    tree = derived.export(port)
    # The cache key covers callfold's own code, so a change to it makes a new plan and patch.
    packages = (edl, store, predict, analyzer, suggest, hotcall)
    code = [file for each in packages for file in sorted(Path(each.__path__[0]).rglob("*.py"))]
    inputs = [Path(__file__), ROOT / "workload.py", ROOT / "pipeline.py", *code]
    plan = cached_step("plan", digest([tree.parent.name, *inputs]), make_plan)
    return cached_step("patch", digest([plan.name]), make_patch) / "bundle.patch"
