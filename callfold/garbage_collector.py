"""Keeps the garbage collector and the allocator from slowing or swelling the work on a trace."""

import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager


def return_freed_memory() -> None:
    """Has glibc give up the pages that it keeps of freed arrays, 20 bytes for each call read."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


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
