"""Creates a trace for the collector to fill, and completes it with names and symbols."""

import json
import os
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from callfold import __version__
from callfold.edl import Hints, Layout
from callfold.errors import CallfoldError
from callfold.paths import check_output
from callfold.store.trace.database import APPLICATION_ID, SCHEMA, TRACE_VERSION
from callfold.store.trace.stacks import Site


class Description(NamedTuple):
    """An interface as the user gave it to the recorder: the EDL, its layout and its hints."""

    edl: Path
    layout: Layout
    hints: Hints


class StackNode(NamedTuple):
    id: int
    parent: int | None
    module: int
    address: int


def check_new_trace(path: Path, *, overwrite: bool) -> None:
    check_output(path, over_trace=True)
    if path.exists() and not overwrite:
        raise CallfoldError(f"{path} exists: choose another name with -o, or pass --force")


def create_trace(
    path: Path,
    command: Sequence[str],
    origin_ns: int,
    descriptions: Sequence[Description] = (),
    partial: Sequence[str] = (),
    *,
    program: str | None = None,
) -> None:
    """Creates an empty trace, which only its owner can read. `path` must not exist.

    `program` names the file of a program that is recorded here and now. The trace then also gets
    this machine's name and the date.
    """
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    except OSError as error:
        raise CallfoldError(f"cannot write {path}: {error.strerror}") from error
    meta = {
        "command": json.dumps(list(command)),
        "origin_ns": origin_ns,
        "lost": 0,
        "complete": 0,
        "partial": json.dumps(list(partial)),
        "recorder": f"callfold {__version__}",
    }
    if program is not None:
        meta["program"] = _text(program)
        meta["host"] = _text(os.uname().nodename)
        meta["origin_unix_ns"] = time.time_ns() - (time.monotonic_ns() - origin_ns)
    with _transaction(path) as db:
        db.executescript(
            f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {TRACE_VERSION};"
            + f"BEGIN; {SCHEMA.read_text(encoding='utf-8')} COMMIT;"
        )
        db.executemany("INSERT INTO meta VALUES (?, ?)", meta.items())
        for key, (edl, layout, hints) in enumerate(descriptions, 1):
            row = (key, _text(str(edl.absolute())), layout.to_json(), json.dumps(hints.data))
            db.execute("INSERT INTO interfaces VALUES (?, ?, ?, ?)", row)


@contextmanager
def completing(path: Path) -> Iterator["TraceWriter"]:
    """Opens a collected trace for additions, then marks it complete and merges its log into it."""
    with _transaction(path) as db:
        yield TraceWriter(db)
        db.execute("UPDATE meta SET value = 1 WHERE key = 'complete'")
        db.commit()
        # Leaving WAL mode fails while another process is reading the trace.
        with suppress(sqlite3.OperationalError):
            db.execute("PRAGMA journal_mode = DELETE")


@contextmanager
def _transaction(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path.absolute())) as db, db:
            db.text_factory = os.fsdecode
            db.execute("PRAGMA synchronous = OFF")
            yield db
    except sqlite3.Error as error:
        raise CallfoldError(f"cannot write {path}: {error}") from error


def _text(text: str) -> str:
    """Replaces the bytes that are not valid UTF-8, which SQLite would refuse as text."""
    return os.fsencode(text).decode(errors="replace")


class TraceWriter:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def counts(self) -> tuple[int, int]:
        """Returns the number of calls recorded, and the number lost."""
        query = "SELECT (SELECT count(*) FROM calls), value FROM meta WHERE key = 'lost'"
        calls, lost = self._db.execute(query).fetchone()
        return calls, lost

    def modules(self) -> dict[int, str]:
        return dict(self._db.execute("SELECT id, path FROM modules"))

    def stack_nodes(self) -> list[StackNode]:
        rows = self._db.execute("SELECT id, parent, module, address FROM stacks")
        return [StackNode(*row) for row in rows]

    def successions(self) -> Counter[tuple[int | None, int]]:
        """Counts how often a thread made two ECalls in a row, for each pair of stack ids.

        The first id is None for a thread's first ECall. Only the first 500,000 ECalls are counted.
        """
        rows = self._db.execute(
            "SELECT thread, stack FROM calls CROSS JOIN functions ON functions.id = function"
            " WHERE kind = 'ecall' AND stack NOTNULL LIMIT 500000"
        )
        latest: dict[int, int] = {}
        pairs: Counter[tuple[int | None, int]] = Counter()
        for thread, stack in rows:
            pairs[latest.get(thread), stack] += 1
            latest[thread] = stack
        return pairs

    def has_ordinary_call_under(self, function: str) -> bool:
        """Whether a source function is on the stack of a call that is not marked as switchless."""
        named = "SELECT 1 FROM frames WHERE function = ?"
        made = (
            "SELECT 1 FROM calls WHERE NOT switchless"
            " AND stack IN (SELECT stack FROM stack_frames WHERE function = ?)"
        )
        return all(self._db.execute(query, (function,)).fetchone() for query in (named, made))

    def insert_frame(self, below: StackNode, address: int) -> StackNode:
        """Inserts a frame between `below` and its parent, and returns the updated `below`.

        The new frame is in the same module as `below`.
        """
        added = self._db.execute(
            "INSERT INTO stacks (parent, module, address) VALUES (?, ?, ?)",
            (below.parent, below.module, address),
        ).lastrowid
        self._db.execute("UPDATE stacks SET parent = ? WHERE id = ?", (added, below.id))
        return below._replace(parent=added)

    def add_sites(self, sites: Iterable[Site]) -> None:
        for site in sites:
            place = (site.module, site.address)
            flow = (site.entry, json.dumps(site.loops), json.dumps(sorted(site.reaches)))
            self._db.execute("INSERT INTO sites VALUES (?, ?, ?, ?, ?)", place + flow)
            self._db.executemany(
                "INSERT INTO frames VALUES (?, ?, ?, ?, ?, ?)",
                [
                    (*place, depth, _text(function), _text(file), line)
                    for depth, (function, file, line) in enumerate(site.frames)
                ],
            )

    def set_meta(self, key: str, value: str | int) -> None:
        self._db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (key, value))

    def add_working_sets(self, samples: Iterable[Sequence[int]]) -> None:
        """Adds rows to `working_sets`, skipping those whose enclave is not in the trace."""
        self._db.executemany(
            "INSERT INTO working_sets SELECT id, ?2, ?3, ?4, ?5, ?6 FROM enclaves WHERE id = ?1",
            samples,
        )

    def identify_enclave(
        self, enclave: int, digest: str, runtime_ecall: int | None, path: str = ""
    ) -> None:
        """Stores an enclave's digest and entry. `path` is stored only if the trace has none.

        The trace has no path for an enclave whose creation the tracer did not see.
        """
        query = "UPDATE enclaves SET digest = ?, runtime_ecall = ? WHERE id = ?"
        self._db.execute(query, (digest, runtime_ecall, enclave))
        if path:
            query = "UPDATE enclaves SET path = ? WHERE id = ? AND coalesce(path, '') = ''"
            self._db.execute(query, (_text(path), enclave))

    def forget_interfaces(self, enclaves: Iterable[int]) -> None:
        """Clears the enclaves' interface, and their calls' arguments and buffers.

        This is for enclaves whose arguments were read with the EDL of another enclave.
        """
        for enclave in enclaves:
            self._db.execute("UPDATE enclaves SET interface = NULL WHERE id = ?", (enclave,))
            self._db.execute(
                "UPDATE calls SET arguments = NULL, buffers = NULL"
                " WHERE function IN (SELECT id FROM functions WHERE enclave = ?)",
                (enclave,),
            )

    def name_function(self, function: int, name: str) -> None:
        self._db.execute("UPDATE functions SET name = ? WHERE id = ?", (_text(name), function))

    def mark_switchless(self, function: int) -> None:
        self._db.execute("UPDATE calls SET switchless = 1 WHERE function = ?", (function,))
