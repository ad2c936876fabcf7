"""How long work tells its caller where it is."""

from typing import Protocol


class Progress(Protocol):
    def __call__(self, stage: str, done: float = 0, /) -> None:
        """`done` is the share of this stage that is finished."""


def silently(stage: str, done: float = 0, /) -> None:
    """The Progress of a caller that does not care."""
