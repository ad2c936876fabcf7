"""`callfold ovs compare`, which measures a workload on the plain and the patched switch."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import median_low

import click

from callfold.errors import CallfoldError
from callfold.ovs.builds import switch_build, user_tree
from callfold.ovs.builds.switch_choice import SwitchChoice
from callfold.ovs.builds.switch_variants import COUNTER
from callfold.ovs.commands.switch_options import (
    WORKLOAD_SETTINGS,
    patch_option,
    report_progress,
    source_option,
    tree_option,
    workload_argument,
)
from callfold.ovs.control.user_workload import UserWorkload
from callfold.ovs.study.comparison import Agreement, Comparison, compare_switches
from callfold.ui.display.output import say, table
from callfold.ui.display.progress_line import showing_progress
from callfold.ui.display.text import counted, duration
from callfold.ui.options.common import json_option, note, print_json

_FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "transitions": ("transitions", "{:,}".format),
    "crossings": ("crossings", "{:,}".format),
    "elapsed_ns": ("the workload's time", duration),
    "cpu_ns": ("the switch's CPU time", duration),
}


@click.command(
    context_settings=WORKLOAD_SETTINGS,
    epilog="Example: callfold ovs compare --tree switch -- ./load.sh",
)
@tree_option
@patch_option
@click.option(
    "--runs",
    type=click.IntRange(2),
    default=5,
    show_default=True,
    metavar="N",
    help="How often to run the workload on each switch.",
)
@json_option
@source_option
@workload_argument
def compare(
    tree: Path | None,
    patch: Path | None,
    runs: int,
    as_json: bool,
    source: Path | None,
    command: tuple[str, ...],
) -> None:
    """Compare a workload of yours on the plain and the patched switch.

    Each run gets a new switch, as with `callfold ovs run`. The command fails if the workload's
    output or the final flows differ.
    """
    choice, workload = SwitchChoice(source=source, tree=tree, patch=patch), UserWorkload(command)
    if not choice.is_patched:
        raise click.UsageError("name the patched switch with --tree or --patch")
    port = switch_build.compile_port(source, report_progress)
    if tree and not patch and user_tree.is_unchanged(port, tree):
        note(f"{tree} has no changes, so the two switches are the same")
    builds = {
        "plain": switch_build.link(port, [COUNTER]),
        "patched": choice.link(choice.compile(report_progress), [COUNTER]),
    }
    with showing_progress() as progress:
        result = compare_switches(builds, workload, runs, progress)
    if as_json:
        print_json(_as_json(result))
    else:
        _show(result)
    if "different" in (result.output.verdict, result.flows.verdict):
        raise CallfoldError("the patched switch did not do what the plain one did")


def _values(result: Comparison, key: str) -> list[list[int]]:
    return [[getattr(run, key) for run in runs] for runs in (result.plain, result.patched)]


def _as_json(result: Comparison) -> dict[str, object]:
    figures = {key: _values(result, key) for key in _FIGURES}
    return {
        "backend": result.backend,
        "plain": {key: plain for key, (plain, _) in figures.items()},
        "patched": {key: patched for key, (_, patched) in figures.items()},
        "output": asdict(result.output),
        "flows": asdict(result.flows),
    }


def _show(result: Comparison) -> None:
    say(f"Measured on all threads, without start and stop, in {len(result.plain)} runs each")
    say(f"Backend: {result.backend}")
    rows = []
    for key, (title, form) in _FIGURES.items():
        plain, patched = _values(result, key)
        cells = [*_median_and_range(plain, form), *_median_and_range(patched, form)]
        rows.append([title, *cells, _change(plain, patched)])
    table(["", "plain>", "range", "patched>", "range", "change"], rows)
    _show_agreement("The workload's output", "line", result.output)
    _show_agreement("The final flows", "flow", result.flows)


def _median_and_range(values: Sequence[int], form: Callable[[float], str]) -> tuple[str, str]:
    least, most = form(min(values)), form(max(values))
    unit = "".join(most.partition(" ")[1:])
    return form(median_low(values)), "" if least == most else f"{least.removesuffix(unit)}–{most}"


def _change(plain: Sequence[int], patched: Sequence[int]) -> str:
    before, after = median_low(plain), median_low(patched)
    if len({*plain, *patched}) == 1:
        return "none"
    if max(patched) >= min(plain) and max(plain) >= min(patched):
        return "within noise"
    return f"{after / before - 1:+.1%}".replace("-", "−") if before else "more"


def _show_agreement(what: str, noun: str, found: Agreement) -> None:
    if found.verdict == "unknown":
        say(f"{what}: not compared, since the plain switch's own runs differ.")
    elif found.verdict == "different":
        say(f"{what}: DIFFERENT. The first difference:", style="bold")
        for name, line in (("plain:  ", found.plain), ("patched:", found.patched)):
            say(f"{name} {f'(no more {noun}s)' if line is None else line}", indent=2)
    elif found.lines:
        left_out = f"; {found.varying:,} more vary from run to run" if found.varying else ""
        say(f"{what}: the same ({counted(found.lines, noun)}{left_out}).")
    else:
        say(f"{what}: none on either switch, so there is nothing to compare.")
