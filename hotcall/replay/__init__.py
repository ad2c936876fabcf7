"""Measures a plan: by making a trace's `calls` again, or by running the user's `commands`."""

from callfold.hotcall.replay.calls import replay_calls as replay

__all__ = ["replay"]
