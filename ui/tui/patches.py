"""A patch, from the JSON of `callfold patch`; and where the tree to patch may be."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from callfold.ui.tui.advice import Json

_HIGHEST = 3  # folders above a source file, to look for the root of its tree


class Patch(NamedTuple):
    diff: str  # empty if nothing could be patched
    source: Path
    outcomes: list[Json]  # what became of each suggestion

    def having(self, status: str) -> list[Json]:
        return [outcome for outcome in self.outcomes if outcome["status"] == status]


def tree_of(files: Sequence[str]) -> Path | None:
    """The nearest folder that holds an EDL, and those of these files that exist."""
    if not (found := [Path(file).absolute().parent for file in files if os.path.isfile(file)]):
        return None
    common = Path(os.path.commonpath(found))
    above = [common, *common.parents][:_HIGHEST]
    return next((f for f in above if any(f.glob("*.edl")) or any(f.glob("*/*.edl"))), common)
