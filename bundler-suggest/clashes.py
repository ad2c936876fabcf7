"""Which answers a call spoils, where the source and the hints may both have a say."""

from callfold.edl import Signature
from callfold.store.plan_caches import Invalidator
from callfold.suggest.declared import keyed
from callfold.suggest.source import SourceEffects
from callfold.suggest.source.effects import ANYTHING, UNTYPED

# Whatever reads these clashes with nearly every writer, which says nothing about the hints.
_VAGUE = {ANYTHING, UNTYPED}


def reconcile(
    source: SourceEffects, writer: Signature, reader: Signature, declared: list[Invalidator] | None
) -> tuple[list[Invalidator] | None, str]:
    """The source's invalidators, or None if the hints' stand; and a write that the hints deny."""
    clash = source.invalidation(writer.name, reader.name)
    if clash is None:
        return [], ""
    derived = [keyed(writer, reader, [clash.key[::-1]] if clash.key else [])]
    if declared in (None, derived, [Invalidator(writer.name)]):
        return derived, ""
    states = {clash.state, *(read.state for read in source.calls[reader.name].reads)}
    if declared or states & _VAGUE:
        return None, ""
    return derived, f"{writer.name} writes {clash.state} at {clash.witness}"
