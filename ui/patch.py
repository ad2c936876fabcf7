"""callfold patch"""

import sys
from collections import Counter
from pathlib import Path

import click

from callfold.errors import CallfoldError
from callfold.hotcall import INCLUDE_DIR
from callfold.hotcall.glue import generate_glue
from callfold.paths import check_output, write_file
from callfold.store import read_plan
from callfold.suggest.patch import Outcome, Patch, Runtime, Source, make_patch
from callfold.ui.options import (
    PATH,
    edl_search_path,
    include_option,
    json_option,
    note,
    print_json,
    split_words,
)
from callfold.ui.patch_check import Commands, check_patch
from callfold.ui.progress import showing_progress
from callfold.ui.text import plain

RUNTIME = Runtime(INCLUDE_DIR, generate_glue)
_STATUSES = {
    "patched": "patched",
    "covered": "covered by the others",
    "needs-yes": "waiting for `reorder = true` in the plan",
    "declined": "declined",
    "off": "off",
}


def _ids(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> list[int]:
    try:
        return [int(word) for words in given for word in words.split(",")]
    except ValueError:
        raise click.BadParameter("it takes suggestions' ids, such as 1,4") from None


@click.command(epilog="Example: callfold patch plan.toml --source . -o fold.patch")
@click.argument("plan", type=PATH)
@click.option(
    "--source", type=PATH, required=True, metavar="DIR", help="The program's source tree."
)
@click.option(
    "-o", "output", type=PATH, metavar="DIFF", help="Write it here, not to standard output."
)
@click.option(
    "--only", multiple=True, callback=_ids, metavar="IDS", help="Just these suggestions, on or off."
)
@click.option("--edl", type=PATH, metavar="FILE", help="The EDL, if it is not the one in DIR.")
@include_option
@click.option(
    "--cflags",
    default="",
    callback=split_words,
    help="Such as -DSGX, if there is no compile_commands.json.",
)
@click.option(
    "--force", is_flag=True, help="Go on though the source differs from the traced build."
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
@json_option
def patch(
    plan: Path,
    source: Path,
    output: Path | None,
    only: list[int],
    edl: Path | None,
    include_dirs: tuple[Path, ...],
    cflags: list[str],
    force: bool,
    in_place: bool,
    check: bool,
    build: str | None,
    test: str | None,
    run: str | None,
    as_json: bool,
) -> None:
    """Write a plan into the program's source, as a series of patches."""
    workload = run or test
    if check != bool(build and workload) or (not check and (build or workload)):
        raise click.UsageError("--check goes with --build, and with --test or --run")
    if output and output.is_file() and output.stat().st_size and not _is_patch(output):
        raise CallfoldError(f"{output} exists and is not a patch: choose another name")
    if output:
        check_output(output)
    read = read_plan(plan)
    with showing_progress() as progress:
        tree = Source(source, RUNTIME, edl, edl_search_path(include_dirs), cflags, force)
        made = make_patch(read, tree, only, progress)
    _tell(made)
    if made.text and output:
        write_file(output, made.text, private=True)
    measured = None
    if made.text and build and workload:
        measured = check_patch(made, source, Commands(build, test, workload))
    if made.text and in_place:
        for path, data in made.files.items():
            write_file(source / path, data)
    if as_json:
        print_json({"suggestions": list(map(_as_json, made.outcomes)), "check": measured})
    elif measured:
        click.echo(
            "transitions: {before:,} before, {after:,} after ({backend})".format_map(measured)
        )
    elif not (output or in_place):
        sys.stdout.buffer.write(made.text)
    if not made.text:
        off = ",".join(str(each.rewrite.id) for each in made.outcomes if each.status == "off")
        hint = f"; `--only {off}` writes what is off, if its `assumes` in the plan hold" * bool(off)
        raise CallfoldError(f"nothing could be patched{hint}")
    if output or in_place:
        done = (
            f"patched {source}"
            if in_place
            else f"wrote {output}; apply it with git am or patch -p1"
        )
        note(f"{done}; the first message says what the build needs" if output else done)
    for step in made.build_steps if in_place and not output else ():
        note(f"the build needs {step}")


def _tell(made: Patch) -> None:
    for outcome in made.outcomes:
        rewrite = outcome.rewrite
        place = f" ({Path(rewrite.file).name}:{rewrite.line})" if rewrite.file else ""
        status = _STATUSES[outcome.status]
        head = f"{rewrite.id}. {rewrite.kind} in {rewrite.function}{place}: {status}"
        click.echo(plain(f"{head}: {outcome.reason}" if outcome.reason else head), err=True)
        for line in outcome.sketch.splitlines():
            click.echo(f"      {plain(line)}", err=True)
    counts = Counter(outcome.status for outcome in made.outcomes)
    note(
        ", ".join(f"{counts[s]} {words}" for s, words in _STATUSES.items() if counts[s])
        or "the plan is empty"
    )


def _as_json(outcome: Outcome) -> dict[str, object]:
    rewrite = outcome.rewrite
    return {
        **{
            key: getattr(rewrite, key)
            for key in ("id", "kind", "calls", "function", "file", "line")
        },
        "status": outcome.status,
        "reason": outcome.reason,
        "graph": outcome.sketch,
        "diff": outcome.diff,
    }


def _is_patch(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(5) in (b"From ", b"diff ")
