"""callfold edl"""

from dataclasses import asdict
from pathlib import Path

import click

from callfold.edl import Function, lay_out, read_edl
from callfold.ui.options import PATH, edl_search_path, include_option, json_option, print_json


@click.command(epilog="Example: callfold edl Enclave/Enclave.edl -I Include")
@click.argument("file", type=PATH)
@include_option
@json_option
def edl(file: Path, include_dirs: tuple[Path, ...], as_json: bool) -> None:
    """Check an EDL file and list its calls by id."""
    search_path = edl_search_path(include_dirs)
    interface = read_edl(file, search_path)
    if as_json:
        layout = lay_out(interface, search_path)
        sides = {"ecalls": layout.ecalls, "ocalls": layout.ocalls}
        print_json(
            {
                side: [{"id": index, **asdict(call)} for index, call in enumerate(calls)]
                for side, calls in sides.items()
            }
        )
        return
    for title, functions in (("ECalls", interface.ecalls), ("OCalls", interface.ocalls)):
        click.echo(title if functions else f"No {title}")
        for index, function in enumerate(functions):
            click.echo(f"{index:5}  {_prototype(function)}")


def _prototype(function: Function) -> str:
    parameters = ", ".join(parameter.declaration for parameter in function.parameters)
    private = "  (private)" if function.is_ecall and not function.public else ""
    return f"{function.result} {function.name}({parameters or 'void'}){private}"
