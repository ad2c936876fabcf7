"""Keeps Python's garbage collector away from a trace's millions of objects."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collection() -> Iterator[None]:
    """For code that builds much and frees little: collections would take most of its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            # This moves all of it to the oldest generation, without a look at any of it.
            gc.freeze()
            gc.unfreeze()
            gc.enable()
