"""Which answers a call spoils, going by the hints."""

from collections.abc import Iterable, Iterator

from callfold.edl import Hints, Signature
from callfold.edl.effects import split_piece
from callfold.store.plan_caches import RESULT, Invalidator
from callfold.store.plan_interface import is_number, named_field


def declared_invalidators(hints: Hints, writer: Signature, reader: Signature) -> list[Invalidator]:
    """Both must have declared effects. Skipping a call also relies on what it wrote."""
    read = hints.effects[reader.name]
    relied_on = [split_piece(piece) for piece in sorted(read.reads | read.writes)]
    found = [
        keyed(writer, reader, zip(read_keys, written_keys, strict=False))
        for written, written_keys in map(split_piece, sorted(hints.effects[writer.name].writes))
        for name, read_keys in relied_on
        if name == written
    ]
    whole = Invalidator(writer.name)
    return [whole] if whole in found else list(dict.fromkeys(found))


def keyed(writer: Signature, reader: Signature, pairs: Iterable[tuple[str, str]]) -> Invalidator:
    """`pairs` are the reader's and the writer's values. One that cannot be compared is left out."""
    usable = {
        theirs: own
        for theirs, own in pairs
        if is_number(named_field(reader, theirs)) and is_number(named_field(writer, own))
    }
    value = usable.pop(RESULT, "")
    return Invalidator(writer.name, tuple(usable.items()), value)


def generations(hints: Hints, writer: Signature, reader: Signature) -> Iterator[Invalidator]:
    """A destroyed handle may come back as the name of something else."""
    for own in writer.parameters:
        handle = hints.handle_of(own)
        if handle and writer.name in handle.destroy:
            for name in (RESULT, *(parameter.name for parameter in reader.parameters)):
                theirs = named_field(reader, name)
                if theirs and hints.handle_of(theirs) is handle:
                    yield keyed(writer, reader, [(name, own.name)])
