"""Reads arguments, buffers and list elements on demand, since they are too large to read whole."""

import sqlite3
from collections.abc import ItemsView, Iterator, Mapping
from pathlib import Path

from callfold.edl.marshalling.layout import WORD_MASK
from callfold.store.trace.calls import Function
from callfold.store.trace.database import reporting_damage

_IDS_PER_QUERY = 900  # old versions of SQLite allow only 999 parameters in a query


def read_values(
    db: sqlite3.Connection, path: Path, functions: Mapping[int, Function], ids: list[int]
) -> dict[int, tuple[bytes, bytes]]:
    """Returns the marshalling struct and the buffer records of each of these calls, by id."""
    sizes = {key: f.signature.size for key, f in functions.items() if f.signature}
    values = {}
    with reporting_damage(path):
        for at in range(0, len(ids), _IDS_PER_QUERY):
            some = ids[at : at + _IDS_PER_QUERY]
            for key, function, arguments, buffers in db.execute(
                "SELECT id, function, CAST(arguments AS BLOB), CAST(buffers AS BLOB) FROM calls"
                f" WHERE id IN ({','.join('?' * len(some))})",
                some,
            ):
                if arguments and function in sizes and len(arguments) != sizes[function]:
                    raise ValueError(f"the arguments of call {key} do not fit its layout")
                values[key] = arguments or b"", buffers or b""
    return values


class ElementValues(Mapping[int, int]):
    """Maps a list element's hash to its value, by querying the table `elements`.

    Keys and values are unsigned here, whereas SQLite stores them as signed integers.
    """

    def __init__(self, db: sqlite3.Connection, path: Path) -> None:
        self._db, self._path = db, path

    def __getitem__(self, digest: int) -> int:
        signed = digest - (digest >> 63 << 64)
        found = self._column("SELECT value FROM elements WHERE hash = ?", signed)
        if not found:
            raise KeyError(digest)
        return found[0]

    def __iter__(self) -> Iterator[int]:
        return iter(self._column("SELECT hash FROM elements"))

    def __len__(self) -> int:
        return self._column("SELECT count(*) FROM elements")[0]

    def items(self) -> ItemsView[int, int]:
        """Reads the whole table in one query, where the inherited method would run one per key."""
        with reporting_damage(self._path):
            rows = self._db.execute("SELECT hash, value FROM elements")
            return {digest & WORD_MASK: value & WORD_MASK for digest, value in rows}.items()

    def _column(self, query: str, *parameters: int) -> list[int]:
        with reporting_damage(self._path):
            return [number & WORD_MASK for (number,) in self._db.execute(query, parameters)]
