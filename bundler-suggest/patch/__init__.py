"""From a plan to a diff for the program's source."""

from callfold.suggest.patch.pieces import Outcome
from callfold.suggest.patch.series import Patch, make_patch
from callfold.suggest.patch.workspace import Runtime, Source

__all__ = ["Outcome", "Patch", "Runtime", "Source", "make_patch"]
