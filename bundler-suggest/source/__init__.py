"""What each ECall and each OCall does, derived from the source of the enclave and of its host."""

from callfold.suggest.source.derive import derive_effects
from callfold.suggest.source.effects import (
    ANYTHING,
    Access,
    Derived,
    Invalidation,
    PointerUse,
    SourceEffects,
)
from callfold.suggest.source.host.derive_host import derive_host_facts
from callfold.suggest.source.host.host_facts import HostFacts, OcallFunction

__all__ = [
    "ANYTHING",
    "Access",
    "Derived",
    "HostFacts",
    "Invalidation",
    "OcallFunction",
    "PointerUse",
    "SourceEffects",
    "derive_effects",
    "derive_host_facts",
]
