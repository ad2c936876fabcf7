"""The callback through which a long operation reports its progress."""

from typing import Protocol


class Progress(Protocol):
    def __call__(self, stage: str, done: float = 0, /) -> None:
        """Reports that the fraction `done` of `stage` is finished."""


def silently(stage: str, done: float = 0, /) -> None:
    """A Progress that reports nothing."""
