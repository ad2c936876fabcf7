"""Turns a plan into a patch for the program's source.

The folders are the stages, and each imports only from those before it: `parse` reads the source,
`analyze` decides which calls may run ahead, `emit` writes the C, and `series` makes the commits.
docs/patch.md describes the result.
"""

from callfold.suggest.patch.series.changes import PatchOutcome
from callfold.suggest.patch.series.commits import Commit, Patch
from callfold.suggest.patch.series.series import judge_bundles, make_patch
from callfold.suggest.patch.series.workspace import Runtime, SourceOptions

__all__ = [
    "Commit",
    "Patch",
    "PatchOutcome",
    "Runtime",
    "SourceOptions",
    "judge_bundles",
    "make_patch",
]
