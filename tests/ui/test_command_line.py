"""What every command has in common."""

import os
import re
import runpy

import click
import pytest

from callfold import __version__
from callfold.ui.main import cli
from helpers.support import ROOT, callfold


def commands(group=cli, above="callfold"):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{above} {name}")
        else:
            yield f"{above} {name}", command


def test_every_command_has_a_summary_and_an_example():
    lacking = [
        name
        for name, command in commands()
        if not command.help or name not in (command.epilog or "")
    ]
    assert lacking == []


@pytest.mark.parametrize("command", [["doctor"], ["edl", ROOT / "examples/flows/flows.edl"]])
def test_the_last_line_names_the_next_step(command):
    assert callfold(*command).stderr.splitlines()[-1].startswith("callfold: next: callfold ")


def test_the_help_begins_with_the_flow():
    listed = re.findall(r"^  (\w+)  ", callfold("--help").stdout, re.MULTILINE)
    assert listed[:2] == ["record", "report"]
    assert __version__ in callfold("--version").stdout


@pytest.mark.parametrize(
    ("words", "completions"),
    [
        ("callfold rep", {"plain,report", "plain,replay"}),
        ("callfold export t.db --format f", {"plain,folded"}),
        ("callfold report t", {"file,t"}),
    ],
)
def test_the_shell_completes(words, completions):
    asked = {"COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    done = callfold(env=os.environ | asked | {"_CALLFOLD_COMPLETE": "bash_complete"})
    assert set(done.stdout.split()) == completions


def test_the_manuals_python_runs(trace_of, tmp_path, monkeypatch, capsys):
    trace_of(*[{"name": "get"}] * 50)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/exports.md").read_text(), re.DOTALL)
    (tmp_path / "example.py").write_text("\n".join(examples))
    monkeypatch.chdir(tmp_path)
    runpy.run_path("example.py")
    assert "loop ['get'] n" in capsys.readouterr().out
