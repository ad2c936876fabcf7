"""An OCall's stack inside the enclave, which only a debug enclave shows."""

import sqlite3
import subprocess
from contextlib import closing

import pytest

from callfold.store import read_trace
from helpers.support import PROGRAMS, callfold, line_of, needs_sdk, needs_simulator

SOURCE = PROGRAMS / "storage/enclave.c"


def ocalls(program, path, *names):
    program.record(path, *names)
    return [call for call in read_trace(path).calls if call.function.kind == "ocall"]


def frames(call):
    return [(frame.function, frame.line) for frame in call.stack.in_enclave.user_frames]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_an_ocall_has_the_users_frames_in_the_enclave(programs, trace_path, level):
    seek, write, *_ = ocalls(programs("storage", level), trace_path, "save")
    assert [name for name, _ in frames(seek)] == ["save", "put_at"]
    assert frames(seek)[-1][1] == line_of(SOURCE, "/* seek */")
    assert frames(write)[-1][1] == line_of(SOURCE, "/* write */")
    assert seek.stack.sites[:-1] == seek.parent.stack.sites
    assert seek.parent.stack.in_enclave is None


def test_a_nested_ecalls_ocall_has_only_its_own_frames(programs, trace_path):
    outer, inner, *_ = ocalls(programs("storage", "-O2"), trace_path, "descend")
    assert frames(outer) == [("descend", line_of(SOURCE, "/* descend */"))]
    assert frames(inner) == [("answer", line_of(SOURCE, "/* nested */"))]


def test_enclaves_that_replace_one_another_each_show_their_stack(programs, trace_path):
    calls = ocalls(programs("storage", "-O2"), trace_path, "replace")
    assert len({call.function.enclave for call in calls}) == 30
    assert {frames(call)[0][0] for call in calls} == {"descend"}


def insert_above(db, node, function):
    """Gives a stack node a caller in the enclave that has no debug information."""
    (module,) = db.execute("SELECT modules.id FROM modules JOIN enclaves USING (path)").fetchone()
    (address,) = db.execute("SELECT max(address) + 1 FROM stacks").fetchone()
    query = "INSERT INTO stacks SELECT NULL, parent, ?, ? FROM stacks WHERE id = ?"
    caller = db.execute(query, [module, address, node]).lastrowid
    db.execute("UPDATE stacks SET parent = ? WHERE id = ?", [caller, node])
    db.execute("INSERT INTO frames VALUES (?, ?, 0, ?, '', 0)", [module, address, function])


def test_the_runtimes_static_functions_are_not_the_users(programs, trace_path):
    ocalls(programs("storage", "-O0"), trace_path, "square")
    with closing(sqlite3.connect(trace_path)) as db, db:
        (outside,) = db.execute("SELECT stack FROM named_calls WHERE kind = 'ocall'").fetchone()
        query = "SELECT id FROM stacks JOIN frames USING (module, address) WHERE function = ?"
        insert_above(db, db.execute(query, ["sgx_square"]).fetchone()[0], "run_step")
        insert_above(db, outside, "__wrap_sgx_ocall")
        insert_above(db, outside, "leave")
    emit = read_trace(trace_path).calls[1]
    assert frames(emit) == [("square", line_of(SOURCE, "/* emit */"))]


def test_a_production_enclave_shows_nothing(programs, trace_path):
    calls = ocalls(programs("storage", "-DIS_DEBUG_ENCLAVE=0"), trace_path, "save", "descend")
    assert {call.stack.in_enclave for call in calls} == {None}
    with closing(sqlite3.connect(trace_path)) as db:
        modules = [path for (path,) in db.execute("SELECT path FROM modules")]
    assert modules
    assert calls[0].function.enclave.path not in modules


@needs_sdk
def test_a_production_enclaves_own_thread_shows_nothing(programs, trace_path):
    calls = ocalls(programs("trusted_thread", "-DIS_DEBUG_ENCLAVE=0", threads=2), trace_path)
    assert {call.stack.in_enclave for call in calls if call.is_root} == {None}


@needs_simulator  # A signed enclave cannot be changed.
def test_a_stripped_enclaves_ocalls_are_placed_in_the_host(programs, trace_path):
    program = programs("storage", "-DSTRIPPED")
    subprocess.run(["strip", program.enclave], check=True)
    assert {call.stack.in_enclave for call in ocalls(program, trace_path, "save")} == {None}
    assert "(app.c:" in callfold("report", trace_path, "--all").stdout
