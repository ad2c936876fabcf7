"""What each ECall reads and writes, derived from the enclave's source."""

from callfold.suggest.source.derive import derive_effects
from callfold.suggest.source.effects import (
    ANYTHING,
    Access,
    Derived,
    Invalidation,
    PointerUse,
    SourceEffects,
)

__all__ = [
    "ANYTHING",
    "Access",
    "Derived",
    "Invalidation",
    "PointerUse",
    "SourceEffects",
    "derive_effects",
]
