"""The planner, which turns the patterns that the analyzer found in a trace into a plan."""

from callfold.suggest.advice import Advice, Declined, Saving, Suggestion
from callfold.suggest.planner import suggest

__all__ = ["Advice", "Declined", "Saving", "Suggestion", "suggest"]
