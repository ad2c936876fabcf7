"""callfold demo"""

import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import click

from callfold import examples
from callfold.ui.options import PATH
from callfold.ui.output import say
from callfold.ui.text import plain


@click.command(epilog="Example: callfold demo flows -o out")
@click.argument("name", type=click.Choice(examples.NAMES), default="flows")
@click.option("-o", "output", type=PATH, metavar="DIR", help="Keep the build, trace and plan here.")
def demo(name: str, output: Path | None) -> None:
    """Build, record, suggest and replay a small example."""
    source = examples.ROOT / name
    edl, hints = source / f"{name}.edl", source / f"{name}.hints.toml"
    with ExitStack() as stack:
        out = output or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="callfold-")))
        sources = ["--enclave", source / "enclave.c", "--app", source / "app.c"]
        show_and_run("build", "--edl", edl, *sources, "-o", out)
        run_the_flow(out, edl, hints, [out.absolute() / "app", out / "enclave.signed.so"])


def run_the_flow(out: Path, edl: Path, hints: Path, program: Sequence[object]) -> None:
    """Record, report, suggest and replay, into `out/trace.db` and `out/plan.toml`."""
    trace, plan = out / "trace.db", out / "plan.toml"
    options = ["--edl", edl, "--hints", hints, "--payloads", "--lossless"]
    show_and_run("record", "-f", "-o", trace, *options, "--", *program)
    show_and_run("report", trace)
    show_and_run("suggest", trace, "-o", plan)
    show_and_run("replay", trace, plan)


def show_and_run(*arguments: object) -> None:
    """Run a callfold command just as the user could, and stop if it fails."""
    words = list(map(str, arguments))
    say()
    click.secho(plain(f"$ callfold {shlex.join(words)}"), bold=True, fg="green")
    if status := subprocess.call([sys.executable, "-m", "callfold.ui", *words]):
        sys.exit(status)
