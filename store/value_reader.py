"""Reads from an open trace, on demand, what is too large to read whole."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from callfold.edl.layout import WORD_MASK
from callfold.errors import CallfoldError

_IDS_A_QUERY = 900  # old versions of SQLite take 999 parameters


def connect(path: Path) -> closing[sqlite3.Connection]:
    """Read-only, and trusting neither the trace's schema nor its text."""
    db = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)
    db.text_factory = lambda raw: raw.decode(errors="replace")
    db.execute("PRAGMA trusted_schema = OFF")
    return closing(db)


@contextmanager
def refusing(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise CallfoldError(f"cannot read {path}: {error}") from error
    except (LookupError, TypeError, ValueError) as error:
        raise CallfoldError(f"{path} is damaged: its tables do not agree ({error!r})") from error


def read_values(
    db: sqlite3.Connection, path: Path, ids: list[int]
) -> dict[int, tuple[bytes, bytes]]:
    """The arguments and the buffers of these calls."""
    values = {}
    with refusing(path):
        for at in range(0, len(ids), _IDS_A_QUERY):
            some = ids[at : at + _IDS_A_QUERY]
            for key, arguments, buffers in db.execute(
                "SELECT id, CAST(arguments AS BLOB), CAST(buffers AS BLOB) FROM calls"
                f" WHERE id IN ({','.join('?' * len(some))})",
                some,
            ):
                values[key] = arguments or b"", buffers or b""
    return values


class Revealed(Mapping[int, int]):
    """The table `elements`. SQLite's integers are signed, and these are not."""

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

    def _column(self, query: str, *parameters: int) -> list[int]:
        with refusing(self._path):
            return [number & WORD_MASK for (number,) in self._db.execute(query, parameters)]
