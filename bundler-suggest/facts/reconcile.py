"""Chooses between the invalidators that the source shows and those that the hints declare.

The hints may narrow what the source shows, by a key that the analysis could not derive. They may
not deny a write altogether, unless the analysis cannot tell which state is meant.
"""

from dataclasses import replace
from typing import NamedTuple

from callfold.edl import Signature
from callfold.store.plan.caches import BoundedKey, Invalidator
from callfold.suggest.facts.declared import keyed_invalidator
from callfold.suggest.source import SourceEffects
from callfold.suggest.source.effects import ANYTHING, UNTYPED

# These two stand for memory that the analysis cannot name. A reader of them overlaps nearly every
# writer, so such an overlap is no evidence against the hints.
_VAGUE = {ANYTHING, UNTYPED}


class Reconciled(NamedTuple):
    derived: list[Invalidator] | None  # None if the source alone does not decide
    declared: list[Invalidator] | None = None  # what applies then, if both calls have hints
    omitted: str = ""  # describes a write that the hints leave out


def reconcile(
    source: SourceEffects,
    writer: Signature,
    reader: Signature,
    declared: list[Invalidator] | None,
    *,
    is_repeated: bool,
) -> Reconciled:
    """Returns invalidators that drop no more than the source's own.

    `declared` has the invalidators from the hints, and is None unless both calls have declared
    effects. `is_repeated` says that the reader is a writer whose repeats are skipped.
    """
    invalidation = source.invalidation(writer.name, reader.name, is_repeated=is_repeated)
    if source.calls[reader.name].doubt and declared != []:
        # The analysis may have missed some of the reader's reads, so it must not narrow anything.
        return Reconciled(None, declared)
    if invalidation is None:
        return Reconciled([])
    derived = [Invalidator(writer.name)]
    if invalidation.key:
        of_writer, of_reader = invalidation.key
        derived = [keyed_invalidator(writer, reader, [(of_reader, of_writer)])]
    if invalidation.bounded_key:
        of_writer, of_reader, span = invalidation.bounded_key
        if keyed_invalidator(writer, reader, [(of_reader, of_writer)]).key:
            derived = [Invalidator(writer.name, bounded=BoundedKey(of_reader, of_writer, *span))]
    if declared:
        declared = _narrowed(declared, derived[0])
    if declared in (None, derived):
        return Reconciled(derived)
    states = {invalidation.state, *(read.state for read in source.calls[reader.name].reads)}
    if declared or states & _VAGUE:
        return Reconciled(None, declared)
    omitted = f"{writer.name} writes {invalidation.state} at {invalidation.witness}"
    return Reconciled(derived, omitted=omitted)


def _narrowed(declared: list[Invalidator], derived: Invalidator) -> list[Invalidator]:
    """Adds the source's key to the declared invalidators: an answer is stale only if both agree."""
    key = derived.narrowest.key
    if all(set(key) <= set(by.key) for by in declared):
        return declared
    if derived.bounded:
        return [derived]  # A bounded key cannot be joined with another.
    joined = (replace(by, key=tuple(dict(by.key + key).items())) for by in declared)
    return list(dict.fromkeys(joined))
