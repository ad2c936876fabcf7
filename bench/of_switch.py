"""Open vSwitch under `callfold run`, and with the patch that `callfold patch` generates."""

import sys
from collections.abc import Sequence
from pathlib import Path

from callfold.ovs.build import build_switch
from callfold.ovs.options import report_progress
from callfold.ovs.study import SIZES, Study, run_study
from callfold.ovs.study_tables import GOAL, PUBLISHED_BUNDLE, PUBLISHED_SIZES, RIVALS
from callfold.ovs.trials import CHANGES
from callfold.ovs.variants import build_variant
from callfold.toolchain import select_backend
from harness import HERE, figures, row, verdict

SECONDS = 60
LEAST_GAIN, MOST_FOR_AN_ADD = 5, 3


def folded(folder: Path) -> None:
    build_switch(progress=report_progress)
    counts = figures([sys.executable, HERE.parent / "tests/folded_switch.py", folder])
    print(f"\nThe unmodified switch under `run`, lookups included ({select_backend().name})")
    for step in ("dump", "modify", "delete"):
        before, after = counts[f"plain_{step}"], counts[f"folded_{step}"]
        outcome = "holds" if before >= LEAST_GAIN * after else "MISSED"
        remark = f"{before / after:.1f}× fewer; target at least {LEAST_GAIN}×: {outcome}"
        row(f"transitions to {step} 100 flows", f"{before:,.0f} → {after:,.0f}", remark)


def patched(_: Path) -> None:
    names = ["baseline", *(name for pair in RIVALS.values() for name in pair)]
    builds = {name: build_variant(name, None, report_progress, probed=True) for name in names}
    study = run_study(builds, SIZES, SECONDS, True, report_progress)
    print(f"\nThe patched switch, for n = 1 to {SIZES[-1]:,} ({study.backend})")
    _transitions(study)
    for channel, pair in RIVALS.items():
        for name, figure in (("own function", "own_cycles"), ("drained", "drained_ns")):
            for case in CHANGES:
                ratios = study.ratios(case, SIZES, *pair, figure)
                what = f"{case}, {channel} channel, {name}, against Refactor"
                row(what, _span(ratios, "×"), verdict(max(ratios), GOAL, "×"))
    sizes = [n for n in SIZES if n in PUBLISHED_SIZES]
    for case, published in PUBLISHED_BUNDLE.items():
        limit = round(100 * max(published))
        overhead = 100 * (max(study.ratios(case, sizes, "bundle-hot", "baseline")) - 1)
        what = f"{case}, hot channel, over Baseline, to n = {sizes[-1]}"
        row(what, f"{overhead:,.0f}%", f"published, on hardware; {verdict(overhead, limit, '%')}")


def _transitions(study: Study) -> None:
    most = max(study.get("add", n, "bundle").transitions / n for n in SIZES)
    row("transitions for each flow that is added", f"{most:g}", verdict(most, MOST_FOR_AN_ADD, ""))
    for case in ("delete", "modify", "dump", "evict"):
        # The switch itself takes a shorter way for one flow, and collects twice above 256.
        counts = [study.get(case, n, "bundle").transitions for n in SIZES]
        growth = max(counts[1:-1]) - counts[1], counts[-1] - counts[1] - 1
        outcome = "holds" if max(growth) <= 0 else "MISSED"
        row(f"transitions to {case}", _span(counts, ""), f"target no growth with n: {outcome}")


def _span(values: Sequence[float], unit: str) -> str:
    ends = (f"{value:.{2 * bool(unit)}f}" for value in (min(values), max(values)))
    return "–".join(dict.fromkeys(ends)) + unit
