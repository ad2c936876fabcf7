"""From patterns to a plan."""

from callfold.suggest.advice import Advice, Declined, Saving, Suggestion
from callfold.suggest.planner import suggest

__all__ = ["Advice", "Declined", "Saving", "Suggestion", "suggest"]
