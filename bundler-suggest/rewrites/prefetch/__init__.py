"""Prefetches: getters that run in the transition of the call that they follow."""
