"""From patterns to a plan."""

from callfold.suggest.advice import Advice, Declined, Suggestion
from callfold.suggest.planner import suggest

__all__ = ["Advice", "Declined", "Suggestion", "suggest"]
