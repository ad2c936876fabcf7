"""Opens a trace for reading. The file may come from anyone, so nothing in it is trusted."""

import os
import sqlite3
import struct
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from callfold.errors import CallfoldError
from callfold.paths import check_input

SCHEMA = Path(__file__).with_name("schema.sql")
APPLICATION_ID = int.from_bytes(b"cfld", "big")
TRACE_VERSION = 1

# Picks from SQLite's file header the page size, write version, page count and application id.
_HEADER = struct.Struct(">16xHB9xI36xI")
_TABLES = (
    *("meta", "interfaces", "enclaves", "functions", "threads", "calls", "elements"),
    *("modules", "stacks", "frames", "sites", "exits", "paging", "wakeups", "working_sets"),
)
# Rows are looked up by these primary keys. Without them, reading would take quadratic time.
_KEYS = {"calls": "id", "elements": "hash"}


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    """Turns the exceptions that a damaged trace causes into a CallfoldError that names `path`.

    Code inside the block can therefore use the file's values without checking their types.
    """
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
    """Opens a trace read-only, after checking its header, format and primary keys."""
    _check_header(path)
    with reporting_damage(path):
        db = sqlite3.connect(reading_uri(path), uri=True)
    with closing(db):
        with reporting_damage(path):
            harden(db)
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
    """Returns the URI that opens the database read-only, even in a read-only folder.

    To read a database in WAL mode, SQLite creates files beside it. Where it cannot, and no log is
    left to apply, `immutable` tells it not to try.
    """
    real = path.resolve()
    uri = f"{real.as_uri()}?mode=ro"
    if not os.access(real.parent, os.W_OK) and not _has_log(real) and _header(real).is_wal:
        return f"{uri}&immutable=1"
    return uri


def harden(db: sqlite3.Connection) -> None:
    """Makes a connection tolerate invalid text, and distrust the SQL in a file's schema."""
    db.text_factory = lambda raw: raw.decode(errors="replace")
    db.execute("PRAGMA trusted_schema = OFF")
    db.execute("PRAGMA ignore_check_constraints = ON")


def plain_tables(db: sqlite3.Connection, names: Collection[str], schema: str = "main") -> set[str]:
    """Returns those of `names` that the database has, and refuses any that is not a plain table.

    Reading a view, a virtual table or a computed column would run SQL that the file supplies.
    """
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
    """Checks the pages of the trace's tables, and returns the names of the tables that it has.

    Damaged pages that point at one another in a cycle would make a query run for ever. The table
    `calls` is too large to check here, so scan.c checks that its ids increase instead.
    """
    tables = plain_tables(db, _TABLES)
    for table in sorted(tables - {"calls"}):
        (verdict,) = db.execute(f"PRAGMA quick_check({table})").fetchone()
        if verdict != "ok":
            raise ValueError(f"in the table '{table}': {verdict.splitlines()[-1]}")
    return tables


class _Header(NamedTuple):
    application: int
    size: int  # the size that the whole file should have
    is_wal: bool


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
    # SQLite would read the missing part of the last page as zeroes, so the size is checked here. A
    # file that has a log may rightly be short, since the log can hold the rest.
    if not _has_log(path) and (size := path.stat().st_size) < header.size:
        raise CallfoldError(f"{path} is cut short: it has {size:,} of its {header.size:,} bytes")
    real = path.resolve()
    can_have_shm = os.access(real.parent, os.W_OK) or os.path.exists(f"{real}-shm")
    if os.path.exists(f"{real}-wal") and not can_have_shm:
        raise CallfoldError(f"to read {path}, copy it and {real}-wal to a folder that is writable")
