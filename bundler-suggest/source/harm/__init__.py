"""Proves that a call is harmless for any argument: it cannot fault, abort or loop for ever.

The call's operations are run over ranges of numbers. Whatever it loads from memory may be any value
of its type, so the proof holds in every state, and beside other threads.
"""

from callfold.suggest.source.harm.entry import prove_harmless

__all__ = ["prove_harmless"]
