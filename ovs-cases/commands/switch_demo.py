"""`callfold ovs demo`, which goes from the plain switch to a patched one, and measures the gain."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click

from callfold.ovs import ROOT
from callfold.ovs.builds import switch_build, user_tree
from callfold.ovs.commands.switch_options import report_progress
from callfold.paths import cache_dir, file_digest, write_file
from callfold.processes import python_module
from callfold.ui.commands.demo import set_aside, show_and_run
from callfold.ui.display.output import say
from callfold.ui.display.progress_line import showing_progress
from callfold.ui.display.text import plain
from callfold.ui.options.common import note

LOAD = ROOT / "load.sh"

_TREE, _TRACE, _PLAN, _PATCH = "switch", "trace.db", "plan.toml", "fold.patch"
_WORKLOAD = ("--", f"./{LOAD.name}")


def run_demo(out: Path) -> None:
    """Runs the first steps of docs/patching-a-switch.md in the folder `out`."""
    _prepare(out)
    browse = f"cd {shlex.quote(str(out))} && callfold ui {_TRACE} --source {_TREE}"
    say(f"Open vSwitch has its flow tables in an enclave. {out / LOAD.name} gives it work.")
    os.environ["CALLFOLD_CACHE"] = str(cache_dir())  # It may be a relative path.
    os.chdir(out)
    _show_outcome("ovs", "source", _TREE)
    _show_outcome("ovs", "record", "--payloads", *_WORKLOAD)
    show_and_run("report", _TRACE)
    _show_parts("share .* suggestion|What will remain", "suggest", _TRACE, "--source", _TREE)
    _show_parts("Commits", "patch", _PLAN, "-o", _PATCH)
    click.echo("\n".join(_results(_run("ovs", "compare", "--patch", _PATCH, *_WORKLOAD))))
    note(f"the trace, the plan and the patch are in {out}; next: {browse}")


def _prepare(out: Path) -> None:
    """Builds the switch, and sets aside the files in `out` that may hold the user's work."""
    out.mkdir(parents=True, exist_ok=True)
    port = switch_build.compile_port(None, report_progress)
    earlier = [_TRACE, _PLAN, _PATCH]
    if not user_tree.is_unchanged(port, out / _TREE):
        earlier.append(_TREE)
    if file_digest(out / LOAD.name) != file_digest(LOAD):
        earlier.append(LOAD.name)
    set_aside(*(out / name for name in earlier))
    shutil.copyfile(LOAD, out / LOAD.name)
    (out / LOAD.name).chmod(0o755)


def _show_outcome(*words: str) -> None:
    """Runs a command, and shows what its last note says that it has done."""
    click.echo(_run(*words).splitlines()[-1].partition("; next: ")[0])


def _show_parts(headings: str, *words: str) -> None:
    """Runs a command, and shows the parts of its results whose first line matches `headings`.

    A part ends at an empty line, or at the next heading if it is indented. A file gets all of them.
    """
    said, file = _run(*words), Path(f"{words[0]}.txt")
    write_file(file, said)
    part = rf"^(?:{headings}).*\n(?:(?:  .*\n)+(?=[A-Z])|(?:.+\n)+)"
    click.echo(
        "\n".join(re.findall(part, "\n".join(_results(said)) + "\n", re.MULTILINE)), nl=False
    )
    say(f"[{file} has the rest]", style="dim")


def _results(said: str) -> list[str]:
    """Returns the lines that are neither notes nor progress."""
    lines = said.splitlines()
    return [line for line in lines if not (line.startswith("callfold: ") or line.endswith(" ..."))]


def _run(*words: str) -> str:
    """Prints a callfold command, runs it, and returns what it said. If it fails, the demo ends."""
    say()
    click.secho(plain(f"$ callfold {shlex.join(words)}"), bold=True, fg="green")
    with showing_progress() as progress:
        progress("running")
        done = subprocess.run(
            [*python_module("callfold.ui"), *words],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            check=False,
        )
    if done.returncode:
        click.echo(done.stdout, nl=False, err=True)
        sys.exit(done.returncode)
    return done.stdout
