"""Plots a study, with one row for each measurement and one column for each request."""

from collections.abc import Callable
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, NullLocator

from callfold.ovs.builds.switch_variants import is_hot
from callfold.ovs.study.markdown import title
from callfold.ovs.study.study import Result, Study
from callfold.ovs.study.trials import CASES
from callfold.paths import replacing

_COLOURS = {
    "baseline": "#000000",
    "slow": "#d55e00",
    "switchless": "#d55e00",
    "refactor": "#0072b2",
    "bundle": "#009e73",
    "patched": "#cc79a7",
    "floor": "#999999",
}
# Times are divided by the number of flows, or the step from 16 to 1,000 flows would flatten every
# difference.
_ROWS: dict[str, Callable[[Result], float]] = {
    "own function,\nthousand cycles per flow": lambda r: r.own_cycles / 1000 / r.n,
    "until drained,\nµs per flow": lambda r: r.drained_ns / 1000 / r.n,
    "transitions,\nall threads": lambda r: r.transitions,
}


def plot(study: Study, path: Path) -> None:
    """Writes an SVG or a PNG, according to the suffix of `path`."""
    figure = Figure(figsize=(3 * len(CASES), 9), layout="constrained")
    grid = figure.subplots(len(_ROWS), len(CASES), sharex=True, sharey="row")
    for row, (label, value) in zip(grid, _ROWS.items(), strict=True):
        row[0].set_ylabel(label)
        for axes, case in zip(row, CASES, strict=True):
            _draw(axes, study, case, value)
    for column, case in enumerate(CASES):
        grid[0][column].set_title(case)
        grid[-1][column].set_xlabel("flows")
    figure.legend(
        *grid[0][0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=len(study.variants),
        frameon=False,
    )
    figure.suptitle(f"Open vSwitch with its tables in an enclave: medians; {study.backend}")
    with rc_context({"svg.fonttype": "none"}), replacing(path, private=False) as new:
        figure.savefig(new)


def _draw(axes: Axes, study: Study, case: str, value: Callable[[Result], float]) -> None:
    sizes = study.sizes
    for variant in study.variants:
        values = [value(study.get(case, n, variant)) for n in sizes]
        if any(values):
            colour, hot = _COLOURS[variant.removesuffix("-hot")], is_hot(variant)
            axes.plot(
                sizes,
                values,
                "--o" if hot else "-o",
                color=colour,
                markerfacecolor="white" if hot else colour,
                markersize=4,
                label=title(variant),
            )
    axes.set(xscale="log", yscale="log", xticks=sizes)
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_locator(LogLocator())
    axes.yaxis.set_minor_formatter(NullFormatter())
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda number, _: f"{number:,g}"))
    axes.grid(alpha=0.3)
