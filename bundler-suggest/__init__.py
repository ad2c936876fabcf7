"""The planner, which turns the patterns that the analyzer found in a trace into a plan."""

from callfold.suggest.advice import Advice, Declined, Saving, Suggestion
from callfold.suggest.planner import suggest
from callfold.suggest.whole_trace import Planned, plan_trace

__all__ = ["Advice", "Declined", "Planned", "Saving", "Suggestion", "plan_trace", "suggest"]
