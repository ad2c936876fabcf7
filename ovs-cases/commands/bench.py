"""`callfold ovs bench`, which runs the study and writes its tables and plots."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from callfold.errors import CallfoldError
from callfold.ovs.builds.switch_build import SwitchBuild
from callfold.ovs.builds.switch_choice import PATCHED, SwitchChoice
from callfold.ovs.builds.switch_variants import VARIANTS, build_variant, fixed_route, probe
from callfold.ovs.commands.switch_options import (
    patch_option,
    report_progress,
    sizes_option,
    source_option,
    tree_option,
)
from callfold.ovs.study.markdown import markdown
from callfold.ovs.study.study import BUNDLE_OF_FLOOR, SIZES, run_study
from callfold.paths import write_file
from callfold.ui.options.common import json_option, note, print_json


@click.command(epilog="Example: callfold ovs bench -o out")
@click.option(
    "--variant",
    "variants",
    type=click.Choice(VARIANTS),
    multiple=True,
    help="Measure only this one; may be repeated. [default: all, or slow beside your own switch]",
)
@tree_option
@patch_option
@sizes_option(SIZES)
@click.option(
    "--seconds", type=click.IntRange(1), default=170, show_default=True, help="How long to measure."
)
@click.option("--quick", is_flag=True, help="Measure each request once: good only for counting.")
@click.option("--idle", is_flag=True, help="Do not wake the hot channel's worker for a request.")
@click.option(
    "-o",
    "output",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Also write study.md, study.json, study.svg and study.png here.",
)
@json_option
@source_option
def bench(
    variants: tuple[str, ...],
    tree: Path | None,
    patch: Path | None,
    sizes: list[int],
    seconds: int,
    quick: bool,
    idle: bool,
    output: Path | None,
    as_json: bool,
    source: Path | None,
) -> None:
    """Time flow changes, dumps, upcalls and revalidation on each variant of the switch."""
    own = SwitchChoice(source=source, tree=tree, patch=patch)
    if own.is_patched and not variants:
        variants = ("slow",)
    wanted = {*variants, *(BUNDLE_OF_FLOOR.get(name) for name in variants)}
    chosen = [name for name in VARIANTS if name in wanted or not variants]
    try:
        if output:
            output.mkdir(parents=True, exist_ok=True)
        builds = {
            name: build_variant(name, source, report_progress, probed=True) for name in chosen
        }
        if own.is_patched:
            builds |= _on_both_channels(own)
        sizes = sorted(set(sizes))
        study = run_study(builds, sizes, 0 if quick else seconds, not idle, report_progress)
        if study.cores < 2:
            note("the hot channel needs a second core: here it can only fall back")
        if as_json:
            print_json(asdict(study))
        else:
            click.echo(markdown(study), nl=False)
        if output:
            from callfold.ovs.study.plots import plot  # matplotlib is slow to load

            write_file(output / "study.md", markdown(study))
            write_file(output / "study.json", json.dumps(asdict(study), indent=1) + "\n")
            for name in ("study.svg", "study.png"):
                plot(study, output / name)
            note(f"wrote study.md, study.json, study.svg and study.png to {output}")
    except OSError as error:
        raise CallfoldError(f"cannot write {error.filename}: {error.strerror}") from error


def _on_both_channels(own: SwitchChoice) -> dict[str, SwitchBuild]:
    """Links the user's switch as Bundle is linked: once for each channel."""
    compiled = own.compile(report_progress)
    return {
        name: own.link(compiled, [fixed_route(name), *probe(compiled)])
        for name in (PATCHED, f"{PATCHED}-hot")
    }
