"""`callfold edl` checks an EDL file, and lists its calls and their effects."""

import shlex
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from callfold.edl import (
    EdlFunction,
    Hints,
    Layout,
    Signature,
    apply_hints,
    lay_out,
    read_edl,
    read_hints,
)
from callfold.edl.hints.draft import draft_hints
from callfold.suggest.source import HostFacts, SourceEffects, derive_effects, derive_host_facts
from callfold.suggest.source.drafted_hints import findings
from callfold.ui.display.effects_text import as_data, describe
from callfold.ui.display.hints_text import (
    describe_handle,
    describe_hints,
    hints_as_data,
    roleless_pointers,
)
from callfold.ui.display.host_text import (
    describe_function,
    describe_host,
    function_as_data,
    host_as_data,
)
from callfold.ui.display.progress_line import showing_progress
from callfold.ui.display.text import counted, plain
from callfold.ui.options.common import (
    PATH,
    edl_search_path,
    include_option,
    json_option,
    note,
    print_json,
)


@click.command(epilog="Example: callfold edl Enclave/Enclave.edl -I Include")
@click.argument("file", type=PATH)
@include_option
@click.option("--hints", type=PATH, help="Check these hints too, and show what they say.")
@click.option("--draft-hints", "draft", is_flag=True, help="Print a first draft of the hints.")
@click.option(
    "--source", type=PATH, metavar="DIR", help="Derive each call's effects from this source tree."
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
    given = read_hints(hints, layout) if hints else None
    if given:
        layout = apply_hints(layout, given)
    for problem, n in Counter(c.unknown for c in layout.by_name.values() if c.unknown).items():
        note(f"the arguments of {counted(n, 'call')} cannot be recorded: {problem}")
    effects, host = None, None
    if source:
        with showing_progress() as progress:
            effects = derive_effects(source, layout, search_path, progress)
            if layout.ocalls and not draft:
                host = derive_host_facts(source, layout, search_path, progress)
    # A tree may hold the enclave alone, and then there is nothing to say of its OCalls.
    host = host if host and host.files else None
    if draft:
        for problem in effects.problems if effects else ():
            note(problem)
        click.echo(draft_hints(layout, findings(effects) if effects else None), nl=False)
        return
    if as_json:
        print_json(_as_data(layout, given, effects, host))
        return
    for title, functions in (("ECalls", interface.ecalls), ("OCalls", interface.ocalls)):
        click.echo(title if functions else f"No {title}")
        for index, function in enumerate(functions):
            click.echo(f"{index:5}  {_prototype(function)}")
            if given:
                _show_hints(given, layout.by_name[function.name])
            if effects and function.is_ecall:
                _show(describe(effects, function.name))
            elif host and not function.is_ecall:
                _show(describe_function(host.functions[function.name]))
    if effects and host:
        click.echo("Host")
        _show(describe_host(host, effects), indent=7)
    if given and given.handles:
        click.echo("Handles")
        for handle in given.handles:
            click.echo(plain(f"{'':7}{describe_handle(handle)}"))
    folders = [word for folder in include_dirs for word in ("-I", str(folder))]
    options = ["--edl", str(file), *folders, *(["--hints", str(hints)] if hints else [])]
    note(f"next: callfold record {shlex.join(options)} -- CMD")


def _as_data(
    layout: Layout, hints: Hints | None, effects: SourceEffects | None, host: HostFacts | None
) -> dict[str, Any]:
    sides = {"ecalls": layout.ecalls, "ocalls": layout.ocalls}
    data: dict[str, Any] = {
        side: [{"id": index, **asdict(call)} for index, call in enumerate(calls)]
        for side, calls in sides.items()
    }
    if effects:
        for entry in data["ecalls"]:
            entry["effects"] = as_data(effects, entry["name"])
    if effects and host:
        for entry in data["ocalls"]:
            entry["effects"] = function_as_data(host.functions[entry["name"]])
        data["host"] = host_as_data(host, effects)
    if hints:
        for entry in data["ecalls"] + data["ocalls"]:
            entry["hints"] = hints_as_data(hints, layout.by_name[entry["name"]])
        data["handles"] = list(map(asdict, hints.handles))
    return data


def _show_hints(hints: Hints, call: Signature) -> None:
    lines = [f"hint: {phrase}" for phrase in describe_hints(hints, call)]
    if pointers := roleless_pointers(hints, call):
        lines.append(f"no role: {', '.join(pointers)}")
    _show(lines)


def _show(lines: Iterable[str], indent: int = 9) -> None:
    for line in lines:
        click.echo(plain(f"{'':{indent}}{line}"))


def _prototype(function: EdlFunction) -> str:
    parameters = ", ".join(parameter.declaration for parameter in function.parameters)
    private = "  (private)" if function.is_ecall and not function.public else ""
    return f"{function.result} {function.name}({parameters or 'void'}){private}"
