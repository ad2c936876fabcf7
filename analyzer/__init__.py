"""From a trace to statistics, a call graph and patterns. It prints nothing and runs nothing."""

from callfold.analyzer.analysis import EXAMINED, Analysis, analyze
from callfold.analyzer.metrics.costs import PUBLISHED, Costs
from callfold.analyzer.patterns.pattern import Pattern
from callfold.analyzer.structure.folds import Fold
from callfold.analyzer.survey import Survey

__all__ = ["EXAMINED", "PUBLISHED", "Analysis", "Costs", "Fold", "Pattern", "Survey", "analyze"]
