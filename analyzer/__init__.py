"""From a trace to statistics, a call graph and patterns. It prints nothing and runs nothing."""

from callfold.analyzer.analysis import Analysis, analyze
from callfold.analyzer.costs import PUBLISHED, Costs
from callfold.analyzer.folds import Fold

__all__ = ["PUBLISHED", "Analysis", "Costs", "Fold", "analyze"]
