"""Names, symbols and EDLs, for programs built in every way."""

import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from callfold.store import read_trace
from callfold.toolchain.tools import compiler
from callfold.tracer.elf.binary import Binary
from callfold.tracer.interface.bridges import ocall_bridges, ocall_tables
from callfold.tracer.symbols.source_lines import source_frames
from callfold.tracer.targets.why_no_calls import why_unreached
from helpers.support import PROGRAMS, build_plugin, callfold, needs_simulator

EXPECTED = {"tick": 20, "host_tock": 2, "host_started": 1}


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def names(trace_path):
    return Counter(call.name for call in read_trace(trace_path).calls)


def functions(trace_path):
    return [frame.function for frame in read_trace(trace_path).calls[0].stack.frames]


@pytest.fixture
def app(hazards, tmp_path):
    """A copy of the program that a test may damage, in a folder with an awkward name."""
    folder = tmp_path / "naïve 'copy'"
    folder.mkdir()
    shutil.copy(hazards.enclave, folder)
    return Path(shutil.copy(hazards.app, folder))


@pytest.mark.parametrize("stripped", [None, "enclave.signed.so"])
def test_without_an_edl_names_come_from_symbols(app, trace_path, stripped):
    if stripped:
        app.with_name(stripped).write_bytes(without_symbols(app.with_name(stripped)))
    callfold("record", "-o", trace_path, "--", app, "few")
    assert names(trace_path) == EXPECTED


def without_symbols(path):
    """Hides the table, since stripping would break a signed enclave."""
    return path.read_bytes().replace(b"g_ecall_table", b"g_ecall_tabIe")


def test_an_inlined_static_function_of_cxx_keeps_its_name(tmp_path):
    source, app = tmp_path / "app.cpp", tmp_path / "app"
    source.write_text(
        "#include <unistd.h>\nstatic void inner() { getpid(); }\nint main() { inner(); }\n"
    )
    run("g++", "-O2", "-g", source, "-o", app)
    call = re.search(r"(\w+):.*call.*<getpid", run("objdump", "-d", app))
    (frames,) = source_frames(app, [int(call[1], 16)]).values()
    assert [(frame.function, frame.line) for frame in frames] == [("main", 3), ("inner", 2)]


def test_a_stripped_program_still_shows_its_calls(app, trace_path):
    run("strip", app)
    callfold("record", "-o", trace_path, "--", app, "few")
    assert names(trace_path)["tick"] == 20
    assert functions(trace_path)[-1].startswith("app+0x")


def test_a_stripped_program_uses_its_debug_file_by_build_id(app, trace_path, tmp_path):
    build_id = run("readelf", "-n", app).split("Build ID: ")[1].split()[0]
    debug = tmp_path / f"debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    debug.parent.mkdir(parents=True)
    run("objcopy", "--only-keep-debug", app, debug)
    run("strip", app)
    environment = os.environ | {"CALLFOLD_DEBUG_DIRS": str(tmp_path / "debug")}
    callfold("record", "-o", trace_path, "--", app, "few", env=environment)
    assert names(trace_path) == EXPECTED
    assert functions(trace_path)[-3:] == ["ticks", "tick_inlined", "tick"]


def test_a_stripped_urts(app, trace_path, tmp_path):
    original = Path(re.search(r"=> (.*_urts.*) \(0x", run("ldd", app))[1])
    urts = Path(shutil.copy(original, tmp_path))
    run("strip", urts)
    script = 'LD_PRELOAD="$LD_PRELOAD:$1" exec "$0" few'
    environment = os.environ | {"LD_LIBRARY_PATH": str(original.parent)}
    callfold("record", "-o", trace_path, "--", "sh", "-c", script, app, urts, env=environment)
    assert names(trace_path) == EXPECTED
    assert read_trace(trace_path).enclaves[0].urts == str(urts)
    assert ".symtab" not in run("readelf", "-S", urts)


def test_a_program_deleted_while_it_runs(app, trace_path):
    callfold("record", "-o", trace_path, "--", app, "deletes_itself")
    assert not app.exists()
    assert names(trace_path) == EXPECTED
    assert "ticks" in functions(trace_path)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("uint64_t tick(uint64_t value)", "uint64_t tick([in, count=9] uint64_t *value)"),
        ("public int visit(int what);", ""),
        ("void host_tock(uint64_t value);", ""),
    ],
)
def test_an_edl_that_does_not_fit_is_never_used(hazards, trace_path, tmp_path, old, new):
    edl = tmp_path / hazards.edl.name
    edl.write_text(hazards.edl.read_text().replace(old, new))
    done = callfold(
        "record", "-o", trace_path, "--edl", edl, "--payloads", "--", hazards.app, "few"
    )
    assert "no EDL describes" in done.stderr
    assert names(trace_path) == EXPECTED
    assert not any(call.arguments or call.buffers for call in read_trace(trace_path).calls)


@pytest.mark.parametrize("with_edls", [True, False])
def test_two_enclaves_with_imports_in_other_orders_behind_dlopen(tmp_path, trace_path, with_edls):
    first_edl, first = build_plugin(tmp_path / "first", ["apples", "pears"])
    second_edl, second = build_plugin(tmp_path / "second", ["pears", "apples"])
    run(*compiler([]), PROGRAMS / "plugins/loader.c", "-ldl", "-o", tmp_path / "loader")
    edls = ["--edl", second_edl, "--edl", first_edl, "-I", PROGRAMS / "plugins"] * with_edls
    callfold("record", "-o", trace_path, *edls, "--", tmp_path / "loader", *first, *second)

    calls = read_trace(trace_path).calls
    assert [call.name for call in calls] == [
        "count_apples",
        "host_apple",
        "weigh_pears",
        "host_pear",
    ] * 2
    assert [call.function.number for call in calls] == [0, 0, 1, 1, 1, 1, 0, 0]
    pears = [c.parameters[0].value(c.arguments) for c in calls[3::4] if c.parameters]
    assert pears == [250, 250] * with_edls


@needs_simulator  # with Intel's SDK they need libraries that `callfold build` does not link
def test_switchless_calls_are_marked_in_both_directions(tmp_path, trace_path):
    source = shutil.copytree(PROGRAMS / "throwing", tmp_path / "throwing")
    shutil.copy(PROGRAMS / "host.h", tmp_path)
    edl = source / "throwing.edl"
    edl.write_text(edl.read_text().replace("question);", "question) transition_using_threads;"))
    callfold(
        "build",
        "--edl",
        edl,
        "--enclave",
        source / "enclave.c",
        "--app",
        source / "app.cpp",
        "-o",
        tmp_path,
    )
    callfold("record", "-o", trace_path, "--edl", edl, "--", tmp_path / "app")
    assert [call.switchless for call in read_trace(trace_path).calls] == [True] * 4


def test_a_statically_linked_urts_is_named_as_the_cause(tmp_path, trace_path):
    (tmp_path / "static.c").write_text(
        "int sgx_ecall(void) { return 0; } int main(void) { return sgx_ecall(); }"
    )
    run("cc", tmp_path / "static.c", "-o", tmp_path / "static")
    assert "sgx_ecall" in Binary.open(tmp_path / "static").addresses
    done = callfold("record", "-o", trace_path, "--", tmp_path / "static", status=1)
    assert "has its uRTS linked statically" in done.stderr


def test_an_ocall_table_is_found_if_the_proxies_were_compiled_as_cxx(tmp_path):
    (tmp_path / "e_u.cpp").write_text(
        """static int e_say(void *) { return 0; }
        static const struct { long n; void *bridges[1]; } ocall_table_e = {1, {(void *)e_say}};
        int main() { return !ocall_table_e.bridges[0]; }"""
    )
    run("g++", tmp_path / "e_u.cpp", "-o", tmp_path / "app")
    binary = Binary.load(str(tmp_path / "app"))
    ((table, stem),) = ocall_tables(binary).items()
    assert (stem, ocall_bridges(binary, table)) == ("e", [["say"]])


def test_a_missing_library_is_named_as_the_cause(tmp_path, trace_path):
    (tmp_path / "gone.c").write_text("int sgx_ecall(void) { return 0; }")
    (tmp_path / "app.c").write_text("int sgx_ecall(void); int main(void) { return sgx_ecall(); }")
    run("cc", "-shared", tmp_path / "gone.c", "-o", tmp_path / "libgone.so")
    run("cc", tmp_path / "app.c", f"-L{tmp_path}", "-lgone", "-o", tmp_path / "app")
    done = callfold("record", "-o", trace_path, "--", tmp_path / "app", status=127)
    assert "its library is not found" in done.stderr


def test_a_folder_or_a_program_that_is_named_like_a_urts_is_not_taken_for_one(tmp_path):
    program = tmp_path / "my_urts" / "cat_urts"
    program.parent.mkdir()
    shutil.copy(shutil.which("cat"), program)
    with subprocess.Popen([program], stdin=subprocess.PIPE) as running:
        assert why_unreached([running.pid]) == ""
