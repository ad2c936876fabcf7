"""Holds a patch that has not been saved yet, and guesses which source tree to patch."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from callfold.ui.tui.data.choices import Json

_MOST_LEVELS = 3  # This many folders, from the source files upwards, are searched for an EDL.


class PatchPreview(NamedTuple):
    diff: str  # empty if nothing could be patched
    source: Path
    outcomes: list[Json]  # what became of each suggestion, from `callfold patch --json`

    def having(self, status: str) -> list[Json]:
        return [outcome for outcome in self.outcomes if outcome["status"] == status]


def tree_of(files: Sequence[str]) -> Path | None:
    """Guesses the root of the source tree that holds `files`. Returns None if none exists.

    The root is the nearest common folder that has an EDL in it or in a direct sub-folder. Without
    such a folder, it is the files' deepest common folder.
    """
    if not (found := [Path(file).absolute().parent for file in files if os.path.isfile(file)]):
        return None
    common = Path(os.path.commonpath(found))
    for folder in [common, *common.parents][:_MOST_LEVELS]:
        if any(folder.glob("*.edl")) or any(folder.glob("*/*.edl")):
            return folder
    return common
