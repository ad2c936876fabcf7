import os
import signal
import sqlite3
from contextlib import closing

import pytest

from callfold.store.trace.writing.trace_writer import create_trace
from helpers.support import build_program

pytest.register_assert_rewrite("helpers.folding_case")

# In a background job it is ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# A test gives callfold just what it is to know, though every test program's source could be found.
# The tests of that search, and the manual's, take this variable away.
os.environ["CALLFOLD_NO_SEARCH"] = "1"


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    """Builds a test program on the selected backend, once for each set of options."""
    built = {}

    def build(name, *cflags, **options):
        key = repr((name, cflags, options))
        if key not in built:
            built[key] = build_program(name, tmp_path_factory.mktemp(name), cflags, **options)
        return built[key]

    return build


@pytest.fixture
def trace_of(tmp_path):
    """Each call is a dict of what differs from a plain ECall. Their ids count from 1."""

    def write(*calls, file="trace.db", **meta):
        path, files, functions = tmp_path / file, {}, {}
        create_trace(path, ["app"], 0, [])
        with closing(sqlite3.connect(path)) as db, db:
            db.executemany("REPLACE INTO meta VALUES (?, ?)", {"complete": 1, **meta}.items())
            db.execute("INSERT INTO threads VALUES (1, 7, 7, 'app'), (2, 7, 8, 'worker')")
            for key, given in enumerate(calls, 1):
                row = {"id": key, "thread": 1, "start": 10_000 * key, "duration": 1000}
                row |= {"status": 0, "switchless": 0, **given}
                enclave = files.setdefault(row.pop("enclave", (1, "/e.so")), len(files) + 1)
                function = enclave, row.pop("kind", "ecall"), row.pop("name")
                row["function"] = functions.setdefault(function, len(functions) + 1)
                marks = ", ".join("?" * len(row))
                db.execute(
                    f"INSERT INTO calls ({', '.join(row)}) VALUES ({marks})", [*row.values()]
                )
            for (_, enclave), key in files.items():
                db.execute("INSERT INTO enclaves (id, path) VALUES (?, ?)", (key, enclave))
            for (enclave, kind, name), key in functions.items():
                row = key, enclave, kind, key, name
                db.execute("INSERT INTO functions VALUES (?, ?, ?, ?, ?)", row)
        return path

    return write
