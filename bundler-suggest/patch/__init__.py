"""From a plan to a diff for the program's source."""

from callfold.suggest.patch.series import Outcome, Patch, Source, make_patch, preview

__all__ = ["Outcome", "Patch", "Source", "make_patch", "preview"]
