"""Measures Open vSwitch under `callfold run`, and with the patch from `callfold patch`."""

import sys
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from callfold.ovs.builds.switch_build import build_switch
from callfold.ovs.builds.switch_variants import build_variant
from callfold.ovs.commands.switch_options import report_progress
from callfold.ovs.study.markdown import GOALS, title
from callfold.ovs.study.study import SIZES, Study, run_study
from callfold.ovs.study.trials import CASES
from callfold.toolchain import select_backend
from harness import HERE, figures, row, verdict

SECONDS = 60
MIN_GAIN, MAX_TRANSITIONS_PER_ADD = 5, 3


def folded(folder: Path) -> None:
    build_switch(progress=report_progress)
    counts = figures(
        [sys.executable, "-m", "helpers.folded_switch", folder],
        PYTHONPATH=str(HERE.parent / "tests"),
    )
    print(f"\nThe unmodified switch under `run`, lookups included ({select_backend().name})")
    for step in ("dump", "modify", "delete"):
        before, after = counts[f"plain_{step}"], counts[f"folded_{step}"]
        outcome = "holds" if before >= MIN_GAIN * after else "MISSED"
        remark = f"{before / after:.1f}× fewer; target at least {MIN_GAIN}×: {outcome}"
        row(f"transitions to {step} 100 flows", f"{before:,.0f} → {after:,.0f}", remark)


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
