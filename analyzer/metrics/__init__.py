"""Counts, times and costs that come straight from the calls, without a search for patterns."""
