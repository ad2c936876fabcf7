"""`callfold patch` turns a plan into a patch for the program's source."""

import shlex
import subprocess
import sys
from pathlib import Path

import click

from callfold.errors import CallfoldError
from callfold.hotcall import INCLUDE_DIR
from callfold.hotcall.codegen.glue import generate_glue
from callfold.paths import check_output, write_file
from callfold.store import Rewrite, read_plan, vouch
from callfold.suggest.patch import PatchOutcome, Runtime, SourceOptions, make_patch
from callfold.ui.discovery.planned_source import planned_source
from callfold.ui.display.progress_line import showing_progress
from callfold.ui.options.common import (
    PATH,
    cflags_option,
    edl_search_path,
    include_option,
    json_option,
    note,
    note_unneeded,
    print_json,
    vouch_option,
)
from callfold.ui.plans.patch_check import Commands, check_patch
from callfold.ui.plans.patch_output import show_patch

RUNTIME = Runtime(INCLUDE_DIR, generate_glue)


def _ids(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> list[int]:
    try:
        return [int(word) for words in given for word in words.split(",")]
    except ValueError:
        raise click.BadParameter("it takes suggestions' ids, such as 1,4") from None


@click.command(epilog="Example: callfold patch plan.toml -o fold.patch")
@click.argument("plan", type=PATH)
@click.option(
    "--source",
    type=PATH,
    metavar="DIR",
    help="The program's source tree.  [default: the one that `suggest` read]",
)
@click.option(
    "-o", "output", type=PATH, metavar="DIFF", help="Write it here, not to standard output."
)
@click.option(
    "--only", multiple=True, callback=_ids, metavar="IDS", help="Just these suggestions, on or off."
)
@click.option(
    "--also", multiple=True, callback=_ids, metavar="IDS", help="These too, though off or small."
)
@click.option("--signoff", is_flag=True, help="Sign each commit off, with your git identity.")
@click.option("--renumber", is_flag=True, help="Write no #line, and so let __LINE__ change.")
@click.option("--edl", type=PATH, metavar="FILE", help="The EDL, if it is not the one in DIR.")
@include_option
@cflags_option
@vouch_option
@click.option(
    "--force", is_flag=True, help="Go on though the source has changed since the plan was made."
)
@click.option("--apply", "in_place", is_flag=True, help="Change the files in DIR.")
@click.option(
    "--check", is_flag=True, help="Build, test and record a copy, without and with the patch."
)
@click.option(
    "--build", metavar="COMMAND", help="For --check: builds the program, from the copy's root."
)
@click.option("--test", metavar="COMMAND", help="For --check: tests it.")
@click.option(
    "--run", metavar="COMMAND", help="For --check: the workload to record.  [default: the test]"
)
@click.option("--all", "everything", is_flag=True, help="Say what became of each suggestion.")
@json_option
def patch(
    plan: Path,
    source: Path | None,
    output: Path | None,
    only: list[int],
    also: list[int],
    signoff: bool,
    renumber: bool,
    edl: Path | None,
    include_dirs: tuple[Path, ...],
    cflags: list[str],
    vouches: tuple[str, ...],
    force: bool,
    in_place: bool,
    check: bool,
    build: str | None,
    test: str | None,
    run: str | None,
    everything: bool,
    as_json: bool,
) -> None:
    """Write a plan into the program's source, as a series of patches."""
    workload = run or test
    lacks_commands = check and not (build and workload)
    has_stray_commands = not check and (build or workload)
    if lacks_commands or has_stray_commands:
        raise click.UsageError("--check goes with --build, and with --test or --run")
    if output and output.is_file() and output.stat().st_size and not _is_patch(output):
        raise CallfoldError(f"{output} exists and is not a patch: choose another name")
    if output:
        check_output(output)
    vouched_plan = vouch(read_plan(plan), vouches)
    if not source:
        source, edl, include_dirs, cflags = planned_source(
            vouched_plan, edl, include_dirs, cflags, will_change=in_place
        )
    signer = _git_identity(source) if signoff else ""
    search = edl_search_path(include_dirs)
    options = SourceOptions(source, RUNTIME, edl, search, cflags, force, may_renumber=renumber)
    with showing_progress() as progress:
        made = make_patch(vouched_plan, options, only, progress, also=also, signer=signer)
    show_patch(made, _command_with, everything=everything)
    note_unneeded(vouches, [outcome.rewrite for outcome in made.outcomes])
    if made.text and output:
        write_file(output, made.text, private=True)
    measured = None
    if made.text and build and workload:
        measured = check_patch(made, source, Commands(build, test, workload))
    differs = bool(measured and not measured["same_output"])
    if in_place and not differs:
        for path, data in made.files.items():
            write_file(source / path, data)
    if as_json:
        commits = [
            {"subject": commit.subject, "suggestions": sorted(r.id for r in commit.rewrites)}
            for commit in made.commits
        ]
        suggestions = list(map(_as_json, made.outcomes))
        print_json({"suggestions": suggestions, "commits": commits, "check": measured})
    elif measured:
        click.echo(
            "transitions: {before:,} before, {after:,} after ({backend})".format_map(measured)
        )
    elif not (output or in_place):
        sys.stdout.buffer.write(made.text)
    if not made.text:
        off = ",".join(str(each.rewrite.id) for each in made.outcomes if each.status == "off")
        hint = f"; `--only {off}` writes what is off, if its `assumes` in the plan hold"
        raise CallfoldError(f"nothing could be patched{hint if off else ''}")
    if in_place and differs:
        raise CallfoldError(f"{source} is left as it is, since the patched copy did something else")
    if in_place:
        note(f"patched {source}")
        if any(outcome.status == "needs-yes" or outcome.is_too_small for outcome in made.outcomes):
            note("to add what is left out, take this patch back first")
    else:
        written = f"wrote {output}; " if output else ""
        note(f"{written}apply it with {made.git_command} or patch -p1")
    if output:
        note("the patch's first message says what the build needs")
    elif in_place:
        for step in made.build_steps:
            note(f"the build needs {step}")


def _git_identity(source: Path) -> str:
    """Returns "Name <address>", as `git commit --signoff` would write it in that tree."""
    command = ["git", "-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT"]
    folder = source if source.is_dir() else None
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    except FileNotFoundError:
        raise CallfoldError("--signoff needs git, which is not on the PATH") from None
    identity, bracket, _date = done.stdout.decode(errors="replace").rpartition(">")
    if done.returncode or not bracket:
        raise CallfoldError(
            "--signoff needs your git identity: set it with `git config --global user.name NAME` "
            "and `git config --global user.email ADDRESS`"
        )
    return identity + bracket


def _command_with(more: list[str]) -> str:
    """Spells out the user's command, with `more` options."""
    context = click.get_current_context()
    words = ["callfold", "patch", str(context.params["plan"])]
    for option in context.command.params:
        given = context.params.get(option.name or "")
        if not (isinstance(option, click.Option) and given):
            continue
        if option.name == "cflags":
            given = shlex.join(given)
        for value in given if option.multiple else [given]:
            words += option.opts[:1] if option.is_flag else [option.opts[0], str(value)]
    return shlex.join([*words, *more])


def needs_as_json(rewrite: Rewrite) -> list[dict[str, object]]:
    return [
        {
            "name": need.name,
            "meaning": need.sentence,
            "why": need.why,
            "optional": need.is_optional,
            "vouched": need.name in rewrite.vouched,
        }
        for need in rewrite.needs
    ]


def _as_json(outcome: PatchOutcome) -> dict[str, object]:
    rewrite = outcome.rewrite
    return {
        **{
            key: getattr(rewrite, key)
            for key in ("id", "kind", "calls", "function", "file", "line", "transitions_saved")
        },
        "status": outcome.status,
        "reason": outcome.reason,
        "too_small": outcome.is_too_small,
        "needs": needs_as_json(rewrite),
        "graph": outcome.sketch,
        "diff": outcome.diff,
    }


def _is_patch(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(5) in (b"From ", b"diff ")
