"""Measures Open vSwitch under `callfold run`, and with the patch from `callfold patch`."""

import statistics
import sys
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

from callfold.ovs.builds.switch_build import SwitchBuild, build_switch
from callfold.ovs.builds.switch_variants import build_counting, build_variant
from callfold.ovs.commands.switch_options import report_progress
from callfold.ovs.control.packets import DummyPorts
from callfold.ovs.pipeline import Outcome, Pipeline
from callfold.ovs.study.markdown import GOALS, title
from callfold.ovs.study.study import SIZES, Study, run_study
from callfold.ovs.study.trials import CASES
from callfold.ovs.switch import Switch
from callfold.toolchain import select_backend
from harness import HERE, figures, row, verdict

SECONDS = 60
MIN_GAIN, MAX_TRANSITIONS_PER_ADD = 5, 3
PIPELINE_RUNS, MAX_TIME_RATIO = 7, 1.03


class PipelineRun(NamedTuple):
    outcome: Outcome
    crossings: int
    cpu_ns: int


def folded(folder: Path) -> None:
    build_switch(progress=report_progress)
    counts = figures(
        [sys.executable, "-m", "helpers.folded_switch", folder],
        PYTHONPATH=str(HERE.parent / "tests"),
    )
    print(f"\nThe unmodified switch under `run`, lookups included ({select_backend().name})")
    for step in ("dump", "modify", "delete"):
        _fewer(
            f"transitions to {step} 100 flows", counts[f"plain_{step}"], counts[f"folded_{step}"]
        )


def patched(_: Path) -> None:
    names = dict.fromkeys(name for goal in GOALS for name in (goal.variant, goal.rival))
    builds = {name: build_variant(name, None, report_progress, probed=True) for name in names}
    study = run_study(builds, SIZES, SECONDS, True, report_progress)
    print(f"\nThe patched switch, for n = 1 to {SIZES[-1]:,} ({study.backend})")
    _transitions(study)
    for (variant, rival, limit), case in product(GOALS, CASES):
        ratios = study.ratios(case, SIZES, variant, rival)
        what = f"{case}: {title(variant)} against {title(rival)}"
        row(what, _span(ratios, "×"), verdict(max(ratios), limit, "×"))


def pipeline(_: Path) -> None:
    builds = [build_counting(name, report_progress) for name in ("slow", "bundle")]
    pairs = [[_run_pipeline(build) for build in builds] for _ in range(PIPELINE_RUNS)]

    def medians(figure: Callable[[PipelineRun], float]) -> list[float]:
        return [statistics.median(map(figure, runs)) for runs in zip(*pairs, strict=True)]

    print(
        f"\nThe pipeline load: Slow, and the patch on its default route ({select_backend().name}; "
        f"medians of {PIPELINE_RUNS} runs in turn; the worker needs an idle machine)"
    )
    is_same = all(run.outcome == pairs[0][0].outcome for pair in pairs for run in pair)
    row("the same flows and packet fates", "yes" if is_same else "no", "" if is_same else "MISSED")
    _fewer("crossings on all threads", *medians(lambda run: run.crossings))
    before, after = medians(lambda run: 1000 * run.outcome.seconds)
    remark = f"{after / before:.2f}×; {verdict(after / before, MAX_TIME_RATIO, '×')}"
    row("milliseconds for the steps", f"{before:,.0f} → {after:,.0f}", remark)
    before, after = medians(lambda run: run.cpu_ns / 1e6)
    what = "the switch's CPU milliseconds, the worker's included"
    row(what, f"{before:,.0f} → {after:,.0f}", f"{after / before:.2f}×")


def _run_pipeline(build: SwitchBuild) -> PipelineRun:
    with Switch(build) as switch:
        load = Pipeline(switch, DummyPorts(switch))
        switch.drain()
        before = switch.appctl("crossings/show").split()
        outcome = load.run()
        after = switch.appctl("crossings/show").split()
    crossings, cpu_ns, _ = (int(end) - int(start) for start, end in zip(before, after, strict=True))
    return PipelineRun(outcome, crossings, cpu_ns)


def _fewer(what: str, before: float, after: float) -> None:
    outcome = "holds" if before >= MIN_GAIN * after else "MISSED"
    remark = f"{before / after:.1f}× fewer; target at least {MIN_GAIN}×: {outcome}"
    row(what, f"{before:,.0f} → {after:,.0f}", remark)


def _transitions(study: Study) -> None:
    most = max(study.get("add", n, "bundle").transitions / n for n in SIZES)
    row(
        "transitions for each flow that is added",
        f"{most:g}",
        verdict(most, MAX_TRANSITIONS_PER_ADD, ""),
    )
    for case in ("delete", "modify", "dump", "evict"):
        # The counts are compared with that for n = 2, because the switch takes a shortcut for one
        # flow. The largest n is allowed one transition more, because above 256 flows the switch
        # collects its rules twice.
        counts = [study.get(case, n, "bundle").transitions for n in SIZES]
        growth = max(counts[1:-1]) - counts[1], counts[-1] - counts[1] - 1
        outcome = "holds" if max(growth) <= 0 else "MISSED"
        row(f"transitions to {case}", _span(counts, ""), f"target no growth with n: {outcome}")


def _span(values: Sequence[float], unit: str) -> str:
    decimals = 2 if unit else 0
    ends = (f"{value:.{decimals}f}" for value in (min(values), max(values)))
    return "–".join(dict.fromkeys(ends)) + unit
