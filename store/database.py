"""Opens a trace for reading. It may be anyone's: neither its bytes nor its schema are trusted."""

import os
import sqlite3
import struct
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from callfold.errors import CallfoldError
from callfold.paths import check_input

APPLICATION_ID = int.from_bytes(b"cfld", "big")
TRACE_VERSION = 1

_HEADER = struct.Struct(">16xHB9xI36xI")
_TABLES = (
    *("meta", "interfaces", "enclaves", "functions", "threads", "calls", "elements"),
    *("modules", "stacks", "frames", "sites", "exits", "paging", "wakeups"),
)
# Rows are sought by these, so without the index a read would take quadratic time.
_KEYS = {"calls": "id", "elements": "hash"}


@contextmanager
def refusing(path: Path) -> Iterator[None]:
    """Around code that reads `path`, and takes its values to be of the right kind."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise CallfoldError(f"cannot read {path}: {error}") from error
    except (sqlite3.Error, ValueError) as error:
        raise CallfoldError(f"{path} is damaged: {error}") from error
    except (LookupError, TypeError, OverflowError, RecursionError) as error:
        raise CallfoldError(f"{path} is damaged: its tables do not agree ({error!r})") from error


@contextmanager
def connect(path: Path) -> Iterator[sqlite3.Connection]:
    _check_header(path)
    with refusing(path):
        db = sqlite3.connect(reading_uri(path), uri=True)
    with closing(db):
        with refusing(path):
            distrust(db)
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > TRACE_VERSION:
                raise CallfoldError(
                    f"{path} has format {version}, and this callfold reads up to "
                    f"{TRACE_VERSION}: upgrade callfold"
                )
            if version < 1:
                raise ValueError(f"there is no format {version}")
            for table in plain_tables(db, _TABLES) & _KEYS.keys():
                keys = db.execute("SELECT name, type FROM pragma_table_info(?) WHERE pk", (table,))
                if [(name, kind.upper()) for name, kind in keys] != [(_KEYS[table], "INTEGER")]:
                    raise ValueError(f"the table '{table}' has lost its key")
        yield db


def reading_uri(path: Path) -> str:
    """To read a database that has had a log, SQLite wants to make files beside it."""
    real = path.resolve()
    is_still = not os.access(real.parent, os.W_OK) and not _has_log(real)
    return f"{real.as_uri()}?mode=ro{'&immutable=1' * (is_still and _header(real).is_logged)}"


def distrust(db: sqlite3.Connection) -> None:
    db.text_factory = lambda raw: raw.decode(errors="replace")
    db.execute("PRAGMA trusted_schema = OFF")
    db.execute("PRAGMA ignore_check_constraints = ON")


def plain_tables(db: sqlite3.Connection, names: Collection[str], schema: str = "main") -> set[str]:
    """Those of `names` that it has. A view or a computed column would run the file's own SQL."""
    found = set()
    query = f"SELECT lower(name), type, rootpage FROM {schema}.sqlite_master"
    for name, kind, root_page in db.execute(query).fetchall():
        if name in names and kind != "trigger":
            hidden = "SELECT 1 FROM pragma_table_xinfo(?, ?) WHERE hidden"
            if kind != "table" or not root_page or db.execute(hidden, (name, schema)).fetchone():
                raise ValueError(f"'{name}' is not a plain table")
            found.add(name)
    return found


def check_pages(db: sqlite3.Connection) -> set[str]:
    """Gives the tables that a trace has. Pages that name one another can make a table endless.

    The calls are too many for this: scan.c checks their order instead."""
    tables = plain_tables(db, _TABLES)
    for table in sorted(tables - {"calls"}):
        (verdict,) = db.execute(f"PRAGMA quick_check({table})").fetchone()
        if verdict != "ok":
            raise ValueError(f"in the table '{table}': {verdict.splitlines()[-1]}")
    return tables


class _Header(NamedTuple):
    application: int
    size: int  # of the whole file
    is_logged: bool


def _header(path: Path) -> _Header:
    with path.open("rb") as file:
        data = file.read(_HEADER.size).ljust(_HEADER.size, b"\0")
    page_size, mode, pages, application = _HEADER.unpack(data)
    return _Header(application, pages * (1 << 16 if page_size == 1 else page_size), mode == 2)


def _has_log(path: Path) -> bool:
    return any(os.path.exists(f"{path.resolve()}{end}") for end in ("-wal", "-journal"))


def _check_header(path: Path) -> None:
    check_input(path)
    header = _header(path)
    if header.application != APPLICATION_ID:
        raise CallfoldError(
            f"{path} is not a callfold trace: make one with `callfold record`, "
            "or from an sgx-perf database with `callfold import`"
        )
    # SQLite takes what is missing of the last page for zeroes. A log may hold the rest.
    if not _has_log(path) and (size := path.stat().st_size) < header.size:
        raise CallfoldError(f"{path} is cut short: it has {size:,} of its {header.size:,} bytes")
    real = path.resolve()
    is_indexed = os.access(real.parent, os.W_OK) or os.path.exists(f"{real}-shm")
    if os.path.exists(f"{real}-wal") and not is_indexed:
        raise CallfoldError(f"to read {path}, copy it and {real}-wal to a folder that is writable")
