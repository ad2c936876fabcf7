"""Keeps Python's garbage collector away from a trace's millions of objects."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collection() -> Iterator[None]:
    """Turns the collector off for a block that creates many objects and frees few.

    Collections would otherwise take most of such a block's time.
    """
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            # Freezing and unfreezing moves every object to the oldest generation without scanning
            # it.
            gc.freeze()
            gc.unfreeze()
            gc.enable()
