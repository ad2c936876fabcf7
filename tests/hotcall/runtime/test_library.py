"""The runtime in a project with its own build."""

import os
import re
import subprocess

import pytest

from callfold import hotcall
from callfold.hotcall.codegen import thunks
from callfold.store.trace import calls
from callfold.suggest.rewrites.bundle import graph_builder
from callfold.toolchain.simulator import Simulator
from helpers.support import PROGRAMS, callfold

SOURCE = PROGRAMS / "runtime"
IMPORT = 'from "hotcall.edl" import *;'


def output(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


def test_a_program_builds_from_what_is_installed(built, tmp_path):
    callfold("runtime", "install", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    environment = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}

    def flags(*arguments):
        return output("pkg-config", *arguments, env=environment).split()

    assert {"-lhotcall_trusted", "-Wl,--wrap=sgx_ocall"} <= set(flags("--libs", "hotcall-trusted"))
    (headers,) = flags("--variable=includedir", "hotcall-trusted")
    assert os.path.isfile(f"{headers}/hotcall.edl")

    glue = ["runtime", "glue", SOURCE / "runtime.edl", "--exclude", "excluded"]
    callfold(*glue, "--trusted-dir", tmp_path / "t", "--untrusted-dir", tmp_path / "u")
    generated = built.enclave.with_name("generated")
    for name in ("t/runtime_hotcall_t.c", "t/runtime_hotcall_t.h", "u/runtime_hotcall_u.h"):
        assert (tmp_path / name).read_text() == (generated / name[2:]).read_text()

    app = built.enclave.with_name("adopter")
    command = [*os.environ.get("CC", "cc").split(), "-D_GNU_SOURCE", "-o", app]
    command += [SOURCE / "harness.c", SOURCE / "threads.c"]
    command += [flag for flag in built.app_cflags if flag != f"-I{hotcall.INCLUDE_DIR}"]
    command += flags("--cflags", "--libs", "hotcall-untrusted")
    output(*command, *(flag for flag in built.app_ldflags if "libhotcall" not in flag))
    assert output(app, "hot", "each_call_is_made_once") == "passed\n"


def test_the_enclaves_glue_compiles_as_cxx_too(tmp_path):
    (tmp_path / "x.edl").write_text(
        f"""enclave {{ {IMPORT} trusted {{
            public short f([user_check] const int *p, [user_check] int rows[2][3]);
        }}; }};"""
    )
    callfold("runtime", "glue", "x.edl", cwd=tmp_path)
    declarations = 'extern "C" short f(const int *p, int rows[2][3]);'
    (tmp_path / "x_t.h").write_text(f"#include <stdint.h>\n{declarations}\n")
    folders = [f"-I{each}" for each in (hotcall.INCLUDE_DIR, *Simulator().include_dirs)]
    built = tmp_path / "glue.o"
    output("g++", "-std=c++11", *folders, "-c", tmp_path / "x_hotcall_t.c", "-o", built)
    assert re.search(r" [DR] hotcall_functions$", output("nm", built), re.M)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", [], "does not import the runtime"),
        (IMPORT, ["--exclude", "g"], "cannot exclude 'g'"),
        (f"{IMPORT} untrusted {{ void o() allow(hotcall_enter); }};", [], "any public ECall"),
    ],
)
def test_glue_names_what_is_wrong_and_writes_nothing(tmp_path, text, options, message):
    (tmp_path / "x.edl").write_text(f"enclave {{ trusted {{ public void f(); }}; {text} }};")
    assert message in callfold("runtime", "glue", "x.edl", *options, cwd=tmp_path, status=1).stderr
    assert os.listdir(tmp_path) == ["x.edl"]


def test_python_knows_the_headers_limits():
    header = (hotcall.INCLUDE_DIR / "hotcall_wire.h").read_text()
    limit = {name: int(n) for name, n in re.findall(r"HOTCALL_(\w+) = (\d+),", header)}
    assert thunks.MAX_ARGUMENTS == calls._MAX_ARGUMENTS == limit["MAX_ARGUMENTS"]
    assert 8 * limit["SCRATCH_WORDS"] == calls._MAX_BRIDGE_STRUCT
    assert limit["MAX_NODES"] == limit["MAX_VALUES"] == graph_builder._MAX_NODES
    # A graph may put one branch of its own inside the plan's deepest step.
    assert limit["MAX_DEPTH"] == graph_builder._MAX_DEPTH + 1
