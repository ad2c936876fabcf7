"""Works out from the hints which cached answers an ECall invalidates."""

from collections.abc import Iterable, Iterator

from callfold.edl import Hints, Signature
from callfold.edl.hints.effect_hints import split_piece
from callfold.store.plan.caches import RESULT, Invalidator
from callfold.store.plan.file.embedded_interface import is_number, named_field


def declared_invalidators(hints: Hints, writer: Signature, reader: Signature) -> list[Invalidator]:
    """Returns an invalidator for each piece of state that `writer` writes and `reader` relies on.

    Both calls must have declared effects. A writer of `items[id]` and a reader of `items[item]`
    give the key `item = id`. An idempotent reader also relies on the state that it writes: a repeat
    may be skipped only while nothing else has changed that state.
    """
    read = hints.effects[reader.name]
    relied_on = [split_piece(piece) for piece in sorted(read.reads | read.writes)]
    found = [
        keyed_invalidator(writer, reader, zip(read_keys, written_keys, strict=False))
        for written, written_keys in map(split_piece, sorted(hints.effects[writer.name].writes))
        for name, read_keys in relied_on
        if name == written
    ]
    whole = Invalidator(writer.name)
    return [whole] if whole in found else list(dict.fromkeys(found))


def keyed_invalidator(
    writer: Signature, reader: Signature, pairs: Iterable[tuple[str, str]]
) -> Invalidator:
    """Returns an invalidator that drops the answers for which each pair of values is equal.

    A pair names a parameter (or the result) of the reader, and then one of the writer. A pair that
    is not two numbers is left out, so that the invalidator drops more.
    """
    usable = {
        of_reader: of_writer
        for of_reader, of_writer in pairs
        if is_number(named_field(reader, of_reader)) and is_number(named_field(writer, of_writer))
    }
    value = usable.pop(RESULT, "")
    return Invalidator(writer.name, tuple(usable.items()), value)


def handle_reuse_invalidators(
    hints: Hints, writer: Signature, reader: Signature
) -> Iterator[Invalidator]:
    """If `writer` destroys a handle, yields invalidators for the answers that mention that handle.

    The enclave may later give out the same number for another object.
    """
    for destroyed in writer.parameters:
        handle = hints.handle_of(destroyed)
        if handle and writer.name in handle.destroy:
            for name in (RESULT, *(parameter.name for parameter in reader.parameters)):
                field = named_field(reader, name)
                if field and hints.handle_of(field) is handle:
                    yield keyed_invalidator(writer, reader, [(name, destroyed.name)])
