"""The `callfold` command. A subcommand is imported only when it runs, so start-up stays quick."""

import importlib
import keyword
import sys
from importlib.metadata import entry_points

import click

from callfold import __version__
from callfold.errors import CallfoldError
from callfold.ui.display.text import plain

_SECTIONS = {
    "The flow": ("record", "report", "suggest", "replay", "run", "patch"),
    "Viewing": ("ui", "top", "graph", "diff", "export", "import"),
    "Set-up": ("demo", "build", "runtime", "edl", "doctor", "calibrate"),
}
_BUILT_IN = [name for names in _SECTIONS.values() for name in names]


class _Commands(click.Group):
    """Finds the subcommands: the built-in ones, and those that entry points add."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_BUILT_IN, *sorted(entry_points(group="callfold.commands").names)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command: click.Command | None = None
        if cmd_name in _BUILT_IN:
            name = f"{cmd_name}_" if keyword.iskeyword(cmd_name) else cmd_name
            command = getattr(importlib.import_module(f"callfold.ui.commands.{name}"), name)
        else:
            for entry in entry_points(group="callfold.commands", name=cmd_name):
                command = entry.load()
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        added = [name for name in self.list_commands(ctx) if name not in _BUILT_IN]
        for title, names in {**_SECTIONS, "Case studies": added}.items():
            commands = [(name, self.get_command(ctx, name)) for name in names]
            with formatter.section(title):
                formatter.write_dl([(n, c.get_short_help_str(70)) for n, c in commands if c])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="callfold")
def cli() -> None:
    """Find the enclave transitions that an Intel SGX program wastes, and remove them."""


def main() -> None:
    try:
        cli(prog_name="callfold")
    except CallfoldError as error:
        sys.exit(f"callfold: {plain(str(error), lines=True)}")
    except UnicodeEncodeError as error:  # libclang accepts only file names that are UTF-8.
        sys.exit(plain(f"callfold: cannot use the name {error.object}: it is not {error.encoding}"))
    except MemoryError:
        sys.exit("callfold: out of memory; of a long trace, choose a part with --from and --to")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(plain(f"callfold: {place}{error.strerror or error}"))
