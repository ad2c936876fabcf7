"""Plots the cumulative distributions of a replay's times, for `callfold replay --plot`."""

from pathlib import Path

from callfold.hotcall.replay.measures import Measured
from callfold.paths import replacing
from callfold.ui.display.text import plain

FORMATS = (".svg", ".png", ".pdf")


def plot_times(result: Measured, path: Path) -> None:
    # Matplotlib is imported only here, because that takes a second.
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    panels = {
        "time of a call": [variant.call_times for variant in result.variants],
        "time of a run": [variant.times() for variant in result.variants],
        "time of a run, cold caches": [variant.times(cold=True) for variant in result.variants],
    }
    panels = {label: samples for label, samples in panels.items() if any(samples)}
    figure = Figure(figsize=(2 + 4.5 * len(panels), 4), layout="constrained")
    figure.suptitle(f"Measured on: {plain(result.backend)}", parse_math=False)
    for index, (label, samples) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), index, xlabel=label, ylabel="share at or below")
        for number, (variant, times) in enumerate(zip(result.variants, samples, strict=True)):
            if times and variant.folds:
                axes.ecdf(
                    [time / 1e9 for time in times],
                    color="black" if variant.name == "plain" else f"C{number}",
                    linewidth=2.5 if variant.name in ("plain", "plan") else 1,
                    label=variant.name if index == 1 else None,
                )
        if label == "time of a call":
            axes.set_xscale("log")
        axes.xaxis.set_major_formatter(EngFormatter("s"))
        axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", fontsize="small")
    with replacing(path) as new:
        figure.savefig(new, format=path.suffix[1:].lower())
