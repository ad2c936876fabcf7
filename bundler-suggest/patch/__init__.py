"""From a plan to a diff for the program's source."""

from callfold.suggest.patch.pieces import Outcome
from callfold.suggest.patch.series import Patch, make_patch, preview
from callfold.suggest.patch.workspace import Source

__all__ = ["Outcome", "Patch", "Source", "make_patch", "preview"]
