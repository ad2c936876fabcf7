"""`callfold ovs source`, which writes the switch's source into a folder of the user's."""

from pathlib import Path

import click

from callfold.ovs.builds import derived, switch_build, user_tree
from callfold.ovs.commands.switch_options import report_progress, source_option
from callfold.ui.options.common import PATH, note


@click.command("source", epilog="Example: callfold ovs source switch")
@click.argument("folder", metavar="DIR", type=PATH)
@source_option
def write_source(folder: Path, source: Path | None) -> None:
    """Write the switch's source into DIR, as a git repository.

    `callfold suggest` and `callfold patch` read that tree, and --tree builds it. If DIR is such a
    tree already, only its compile_commands.json is written again.
    """
    exists = user_tree.is_tree(folder)
    if not exists:
        user_tree.check_new_tree(folder)
    port = switch_build.compile_port(source, report_progress)
    if exists:
        derived.describe_tree(port, folder)
        note(f"{folder} has the switch's source already: only compile_commands.json is new")
        return
    user_tree.write_out(port, folder)
    identity = "" if user_tree.has_git_identity(folder) else " (`git am` needs your user.email set)"
    note(f"wrote the git repository {folder}{identity}; next: callfold ovs record -- ./YOUR-LOAD")
