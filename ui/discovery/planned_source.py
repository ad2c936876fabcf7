"""Hands on to `patch`, through the plan, where `suggest` read the source and how."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from callfold.store import Plan
from callfold.store.plan.plan import SourcePlace
from callfold.ui.discovery.project_folders import with_folders
from callfold.ui.options.common import note

# A plan may come from somebody else, and other flags can make clang load plugins or write files.
_HARMLESS_FLAG = re.compile(r"-[DUI].+|-std=.+|-f(no-)?strict-aliasing|-pthread|-O\w?|-g|-W[\w=-]+")


def with_source_place(
    plan: Plan, root: Path, edl: Path | None, include_dirs: Sequence[Path], cflags: Sequence[str]
) -> Plan:
    place = SourcePlace(
        str(root.resolve()),
        str(edl.resolve()) if edl else "",
        tuple(str(folder.resolve()) for folder in include_dirs),
        tuple(f"-I{Path(f[2:]).resolve()}" if re.match("-I.", f) else f for f in cflags),
    )
    return replace(plan, patching=replace(plan.patching, source=place))


def planned_source(
    plan: Plan,
    edl: Path | None,
    include_dirs: tuple[Path, ...],
    cflags: list[str],
    *,
    will_change: bool,
) -> tuple[Path, Path | None, tuple[Path, ...], list[str]]:
    """Returns the plan's source tree, and its EDL, folders and flags where the user gave none."""
    place = plan.patching.source
    if not place:
        raise click.UsageError("the plan was made without the source: name it with --source")
    root = Path(place.root)
    if not root.is_dir():
        raise click.UsageError(f"the plan's source in {root} is gone: name it with --source")
    here = Path.cwd()
    # Somebody who works in a copy of the tree must not change the original by mistake.
    if will_change and not (here.is_relative_to(root) or root.is_relative_to(here)):
        raise click.UsageError(f"--apply would change {root}: if you mean that, give --source")
    if not cflags:
        cflags = list(place.cflags)
        if odd := [flag for flag in cflags if not _HARMLESS_FLAG.fullmatch(flag)]:
            raise click.UsageError(f"the plan was made with {odd[0]}: give --cflags again")
    edl = edl or (Path(place.edl) if place.edl else None)
    include_dirs = include_dirs or tuple(map(Path, place.include_dirs))
    flags = f", with {' '.join(cflags)}" if cflags else ""
    note(f"the plan's source is in {with_folders(root, include_dirs)}{flags}")
    return root, edl, include_dirs, cflags
