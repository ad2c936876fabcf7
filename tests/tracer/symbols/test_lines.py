"""Source lines from split DWARF, and what `record` and `doctor` say where lines are missing."""

import os
import shutil

import pytest

from callfold.errors import CallfoldError
from callfold.store import read_trace
from callfold.tracer.symbols.source_lines import source_frames
from callfold.tracer.symbols.symbolizers import reads_split_dwarf, symbolizers
from helpers.languages import SOURCE, at, build_module, loops, needs, report, run
from helpers.support import callfold, callfold_json, not_sanitized

pytestmark = not_sanitized  # these hosts are built with none
needs_llvm = pytest.mark.skipif(
    not any(map(reads_split_dwarf, symbolizers())), reason="needs llvm-symbolizer 16 or later"
)


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    return build_module(tmp_path_factory.mktemp("module"))


def build_host(module, folder, *flags, compiler="gcc", module_flags=None):
    """A program that holds the proxies. `module_flags` are for the file that calls them."""
    for name, own in ("sorting", flags), ("module", module_flags or flags):
        run(compiler, "-O2", *own, *module.cflags, "-c", SOURCE / f"{name}.c", cwd=folder)
    run(
        "gcc",
        "-g",
        *module.cflags,
        "sorting.o",
        "module.o",
        *module.proxies,
        "-o",
        "host",
        cwd=folder,
    )
    return folder / "host"


def symbols_check(program, **options):
    checks = callfold_json("doctor", program, **options)["checks"]
    return next(check for check in checks if check["name"] == "symbols")


def record(module, host, **options):
    """What `record` says, and the frames of the first call below the C library's."""
    trace = host.with_name("trace.db")
    done = callfold("record", "--force", "-o", trace, "--", host, module.enclave, **options)
    frames = read_trace(trace).calls[0].stack.user_frames
    return done.stderr, [(frame.function, frame.line) for frame in frames]


def with_tools(folder, *names, **scripts):
    """An environment whose PATH has only these tools, and these scripts in place of others."""
    (folder := folder / "bin").mkdir()
    for name in names:
        (folder / name).symlink_to(shutil.which(name))
    for name, text in scripts.items():
        (script := folder / name.replace("_", "-")).write_text(f"#!/bin/sh\n{text}\n")
        script.chmod(0o755)
    return os.environ | {"PATH": str(folder)}


def pack(host):
    """Moves the .dwo files into a package, with the llvm-dwp of the symbolizer's version."""
    tool = os.path.join(os.path.dirname(os.path.realpath(symbolizers()[0])), "llvm-dwp")
    run(tool, "-e", host, "-o", f"{host}.dwp")
    for part in host.parent.glob("*.dwo"):
        part.unlink()


@needs_llvm
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
@pytest.mark.parametrize("compiler", ["gcc", pytest.param("clang", marks=needs("clang"))])
def test_split_dwarf_gives_functions_inlining_and_lines(
    module, tmp_path, compiler, version, packed
):
    if packed and (compiler, version) == ("gcc", "-gdwarf-5"):
        pytest.skip("on gcc's DWARF 5, llvm-dwp may never end, and dwp crashes")
    host = build_host(module, tmp_path, "-g", version, "-gsplit-dwarf", compiler=compiler)
    if packed:
        pack(host)
    found = report(tmp_path, host, module.enclave)
    assert loops(found).keys() == {at("sorting.c", "fills"), at("sorting.c", "sorts")}
    assert {p["function"] for p in found["patterns"] if p["kind"] == "loop"} == {"fill", "main"}
    assert symbols_check(host)["status"] == "ok"


@needs_llvm
def test_a_package_is_found_in_the_debug_folders(module, tmp_path):
    pack(host := build_host(module, tmp_path, "-gdwarf-4", "-gsplit-dwarf"))
    (debug := tmp_path / "debug").mkdir()
    shutil.move(f"{host}.dwp", debug)
    said, frames = record(module, host, env=os.environ | {"CALLFOLD_DEBUG_DIRS": str(debug)})
    assert [name for name, _ in frames] == ["main", "fill", "module_put", "put"]
    assert "DWARF" not in said


@needs_llvm
@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_a_missing_dwo_file_is_named(module, tmp_path, fate):
    host = build_host(module, tmp_path, "-g", "-gsplit-dwarf")
    (tmp_path / "sorting.dwo").unlink()
    if fate == "replaced":
        run("gcc", "-O0", "-g", "-gsplit-dwarf", "-c", SOURCE / "sorting.c", cwd=tmp_path)
    check = symbols_check(host)
    assert check["status"] == "limited"
    assert f"{tmp_path}/sorting.dwo is gone" in check["detail"]
    assert f"{tmp_path}/sorting.dwo is gone" in record(module, host)[0]


def test_split_dwarf_with_only_addr2line_names_the_package_to_install(module, tmp_path):
    host = build_host(module, tmp_path, "-g", "-gsplit-dwarf")
    check = symbols_check(host, env=with_tools(tmp_path, "addr2line"))
    assert check["status"] == "limited"
    assert "apt install llvm" in check["fix"]


def test_doctor_notices_that_only_the_proxies_have_lines(module, tmp_path):
    check = symbols_check(build_host(module, tmp_path, "-g", module_flags=["-g0"]))
    assert check["status"] == "limited"
    assert "no source lines in module_" in check["detail"]


def test_doctor_checks_the_callers_of_the_proxies_in_a_shared_library(module, tmp_path):
    assert symbols_check(module.library)["status"] == "ok"
    run("gcc", "-fPIC", *module.cflags, "-c", SOURCE / "module.c", cwd=tmp_path)
    flags = ["-g", "-shared", "-fPIC", *module.cflags]
    run("gcc", *flags, "module.o", *module.proxies, "-o", "bare.so", cwd=tmp_path)
    assert "no source lines in module_" in symbols_check(tmp_path / "bare.so")["detail"]


def test_addr2line_stands_in_for_a_symbolizer_that_crashes(module, tmp_path):
    host = build_host(module, tmp_path, "-g")
    _, expected = record(module, host)
    crashing = with_tools(tmp_path, "addr2line", llvm_symbolizer="echo 0x1; kill -SEGV $$")
    said, frames = record(module, host, env=crashing)
    assert frames == expected
    assert frames[1] == ("fill", at("sorting.c", "fills")[1] + 2)
    assert "no source lines" not in said


def test_a_symbolizer_that_fails_is_reported_and_names_remain(module, tmp_path):
    host = build_host(module, tmp_path, "-g")
    failing = with_tools(tmp_path, addr2line="echo out of memory >&2; exit 3")
    said, frames = record(module, host, env=failing)
    assert "no source lines in host: addr2line ended with status 3: out of memory" in said
    assert frames == [("main", 0), ("module_put", 0), ("put", 0)]
    assert "status 3" in symbols_check(host, env=failing)["detail"]


@pytest.mark.parametrize("tool", ["addr2line", "llvm-symbolizer"])
@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("echo out of memory >&2; exit 3", "ended with status 3: out of memory"),
        ("kill -KILL $$", "was killed by signal 9"),
    ],
    ids=["status", "signal"],
)
def test_a_symbolizer_that_fails_costs_no_call_and_is_named(module, tmp_path, tool, ending, cause):
    """The tool answers every address before it fails, so only its exit status shows the failure."""
    host = build_host(module, tmp_path, "-g")
    record(module, host)
    expected = [call.name for call in read_trace(tmp_path / "trace.db").calls]
    answers = 'while read -r address; do echo "$address"; echo wrong; echo wrong.c:1; done'
    failing = with_tools(tmp_path, **{tool: f"{answers}; {ending}"})

    said, frames = record(module, host, env=failing)
    trace = read_trace(tmp_path / "trace.db")
    assert f"no source lines in host: {tool} {cause}" in said
    assert frames == [("main", 0), ("module_put", 0), ("put", 0)]
    assert [call.name for call in trace.calls] == expected
    # Replay refuses a partial trace, and this one lacks no call.
    assert (trace.complete, trace.lost, trace.partial) == (True, 0, [])


def test_a_symbolizer_that_hangs_is_given_up(module, tmp_path, monkeypatch):
    hanging = with_tools(tmp_path, "sleep", addr2line="exec sleep 600")
    monkeypatch.setenv("PATH", hanging["PATH"])
    monkeypatch.setattr("callfold.tracer.symbols.symbolizers._SECONDS", 0.1)
    with pytest.raises(CallfoldError, match="addr2line had not finished"):
        source_frames(module.library, [0])
