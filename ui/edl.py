"""callfold edl"""

import shlex
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import click

from callfold.edl import Function, apply_hints, lay_out, read_edl, read_hints
from callfold.edl.draft import draft_hints
from callfold.suggest.source import derive_effects
from callfold.suggest.source.hints import findings
from callfold.ui.effects import as_data, describe
from callfold.ui.options import PATH, edl_search_path, include_option, json_option, note, print_json
from callfold.ui.progress import showing_progress
from callfold.ui.text import counted, plain


@click.command(epilog="Example: callfold edl Enclave/Enclave.edl -I Include")
@click.argument("file", type=PATH)
@include_option
@click.option("--hints", type=PATH, help="Check these hints too.")
@click.option("--draft-hints", "draft", is_flag=True, help="Print a first draft of the hints.")
@click.option(
    "--source", type=PATH, metavar="DIR", help="Derive each ECall's effects from this source tree."
)
@json_option
def edl(
    file: Path,
    include_dirs: tuple[Path, ...],
    hints: Path | None,
    draft: bool,
    source: Path | None,
    as_json: bool,
) -> None:
    """Check an EDL file and list its calls by id."""
    if draft and (as_json or hints):
        raise click.UsageError("--draft-hints goes with neither --json nor --hints")
    search_path = edl_search_path(include_dirs)
    interface = read_edl(file, search_path)
    layout = lay_out(interface, search_path)
    if hints:
        layout = apply_hints(layout, read_hints(hints, layout))
    for problem, n in Counter(c.unknown for c in layout.by_name.values() if c.unknown).items():
        note(f"the arguments of {counted(n, 'call')} cannot be recorded: {problem}")
    effects = None
    if source:
        with showing_progress() as progress:
            effects = derive_effects(source, layout, search_path, progress)
    if draft:
        for problem in effects.problems if effects else ():
            note(problem)
        click.echo(draft_hints(layout, findings(effects) if effects else None), nl=False)
        return
    if as_json:
        sides = {"ecalls": layout.ecalls, "ocalls": layout.ocalls}
        data = {
            side: [{"id": index, **asdict(call)} for index, call in enumerate(calls)]
            for side, calls in sides.items()
        }
        if effects:
            for entry in data["ecalls"]:
                entry["effects"] = as_data(effects, entry["name"])
        print_json(data)
        return
    for title, functions in (("ECalls", interface.ecalls), ("OCalls", interface.ocalls)):
        click.echo(title if functions else f"No {title}")
        for index, function in enumerate(functions):
            click.echo(f"{index:5}  {_prototype(function)}")
            for line in describe(effects, function.name) if effects and function.is_ecall else ():
                click.echo(plain(f"{'':9}{line}"))
    note(f"next: callfold record --edl {shlex.quote(str(file))} -- CMD")


def _prototype(function: Function) -> str:
    parameters = ", ".join(parameter.declaration for parameter in function.parameters)
    private = "  (private)" if function.is_ecall and not function.public else ""
    return f"{function.result} {function.name}({parameters or 'void'}){private}"
