"""Reads the commands out of the manual, and holds one against callfold's options."""

import re
import shlex
from dataclasses import dataclass

import click

from callfold.ui.main import cli
from helpers.support import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_INDENTED = re.compile(r"(?<=\n\n)(?:    .*\n)+")
_SYNOPSIS = re.compile(r"callfold .*( \[|…| (NAME|TRACE|PLAN|DIR|CMD)\b)")
_USE = re.compile(r"(?:^|[ (/])callfold ([a-z-][^|>;&)]*)")


@dataclass(frozen=True)
class Command:
    page: str
    line: int
    text: str

    @property
    def is_synopsis(self):
        return bool(_SYNOPSIS.match(self.text))

    def __str__(self):
        return f"{self.page}:{self.line}: {self.text}"


def prose(page):
    """Without the fenced blocks, but with their lines."""
    return _FENCED.sub(lambda block: "\n" * block[0].count("\n"), page.read_text())


def blocks(page):
    """The commands of each `sh` block, and of each indented block that begins with callfold."""
    text, outside = page.read_text(), prose(page)
    found = [(text, m.start(2), m[2]) for m in _FENCED.finditer(text) if m[1] == "sh"]
    for match in _INDENTED.finditer(outside):
        if match[0].lstrip(" $").startswith("callfold "):
            found.append((outside, match.start(), match[0]))
    name = str(page.relative_to(ROOT))
    return [list(_commands(name, _line(whole, start), body)) for whole, start, body in found]


def mentions(page):
    """What running text has between backticks."""
    text = prose(page)
    return [
        Command(str(page.relative_to(ROOT)), _line(text, match.start()), " ".join(match[1].split()))
        for match in re.finditer(r"`([^`]+)`", text)
    ]


def unknown_words(command):
    """The subcommands and options of callfold's that it names, and that do not exist."""
    for part in command.text.split(" -- "):
        for arguments in _USE.findall(part):
            words = [word.strip("[](),") for word in arguments.split()]
            known = cli
            while isinstance(known, click.Group) and words and words[0][:1].islower():
                name = words.pop(0)
                if not (known := known.get_command(click.Context(known), name)):
                    yield name
            if known and not known.context_settings.get("ignore_unknown_options"):
                options = {"--help"}.union(*(p.opts + p.secondary_opts for p in known.params))
                named = (word.partition("=")[0] for word in words if re.match(r"--?[a-zA-Z]", word))
                yield from (word for word in named if word not in options)


def _line(text, offset):
    return text.count("\n", 0, offset) + 1


def _commands(page, first, body):
    lines = [line.strip() for line in body.splitlines()]
    has_output = lines[0].startswith("$ ")
    pending = []
    for number, line in enumerate(lines, first):
        if has_output and not pending and not line.startswith("$ "):
            continue
        pending.append(re.sub(r"^\$ |(^| +)# .*", "", line))
        text = "\n".join(pending)
        try:
            words = shlex.split(text)
        except ValueError:  # a quote is open, or the line ends in a backslash
            continue
        if words:
            yield Command(page, number - len(pending) + 1, text.replace("\\\n", ""))
        pending = []
    assert not pending, f"{page}:{first}: a command of this block never ends"
