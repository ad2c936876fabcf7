"""`callfold ui` opens a trace in the full-screen browser."""

import os
import shlex
import sys
import tempfile
from pathlib import Path

import click

from callfold.analyzer.metrics.costs import PROFILES
from callfold.errors import CallfoldError
from callfold.store import Selection
from callfold.ui.display.memory_sizes import epc_option
from callfold.ui.options.common import PATH, include_option, note, search_option, window_options
from callfold.ui.options.request_handlers import request_option


@click.command(epilog="Example: callfold ui trace.db --source .")
@click.argument("trace", type=PATH)
@click.option(
    "--source",
    type=PATH,
    metavar="DIR",
    help="The source tree: to show, to patch, and to derive the ECalls' effects from.",
)
@click.option("--edl", type=PATH, metavar="FILE", help="As for `callfold patch`.")
@click.option("--cflags", default="", help="As for `callfold patch`.")
@include_option
@search_option
@request_option
@window_options
@click.option(
    "--profile",
    type=click.Choice([*PROFILES, "calibrated", "calibrated-cold"]),
    default="published",
    show_default=True,
    help="The costs to predict times from, as for `callfold report`.",
)
@epc_option
def ui(
    trace: Path,
    source: Path | None,
    edl: Path | None,
    cflags: str,
    include_dirs: tuple[Path, ...],
    no_search: bool,
    handlers: tuple[str, ...],
    selection: Selection,
    profile: str,
    epc_bytes: int,
) -> None:
    """Browse a trace, try its suggestions, and export a patch."""
    # The response to a key takes two or three frames, so a high frame rate makes keys quicker.
    # Textual reads this variable when it is imported.
    os.environ.setdefault("TEXTUAL_FPS", "240")
    from callfold.ui.tui.browser import Browser
    from callfold.ui.tui.data.open_trace import OpenTrace

    if source and not source.is_dir():
        raise CallfoldError(f"{source} is not a folder: --source takes the program's source tree")
    patch_options = [f"--cflags={cflags}"]
    if edl:
        patch_options.append(f"--edl={edl}")
    with tempfile.TemporaryDirectory(prefix="callfold-", ignore_cleanup_errors=True) as scratch:
        open_trace = OpenTrace(
            trace,
            Path(scratch),
            source,
            include_dirs,
            selection,
            profile,
            patch_options,
            epc_bytes,
            handlers,
            may_search=not no_search,
        )
        if not (sys.stdin.isatty() and sys.stdout.isatty()):
            report = shlex.join(["callfold", "report", str(trace)])
            raise CallfoldError(f"ui needs a terminal (over ssh, pass -t); for text, run {report}")
        browser = Browser(open_trace)
        browser.run()
    for path, step in open_trace.next_steps.items():
        note(f"wrote {path}; next: {step}")
    if not (open_trace.next_steps or browser.return_code):
        note(f"nothing was saved; next: {shlex.join(['callfold', 'suggest', str(trace)])}")
    sys.exit(browser.return_code)
