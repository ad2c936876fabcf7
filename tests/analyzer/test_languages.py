"""A pattern's place is the user's own line, whatever language and library lie in between."""

import os
import sys
from pathlib import Path

import pytest

from callfold.store import read_trace
from helpers.languages import SOURCE, at, build_module, loops, needs, report, run
from helpers.patching import Project
from helpers.support import CALLFOLD, callfold, callfold_json, line_of

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        "-fsanitize" in os.environ.get("CC", ""), reason="these hosts are built with no sanitizer"
    ),
]

# The plan caches `limit`, and leaves the loop of `next`, whose result the program prints.
FOLDED = {
    "e.edl": "enclave { trusted { public int limit(void); public int next(int n); }; };",
    "enclave.c": """#include "e_t.h"
static int total;
int limit(void) { return 300; }
int next(int n) { return total = (total + n) % 1000; }
""",
    "app.c": """#include <stdio.h>
#include "e_u.h"
#include "sgx_urts.h"
int main(int argc, char **argv) {
    sgx_enclave_id_t eid;
    int most = 1, n = 1;
    if (sgx_create_enclave(argv[argc - 1], 1, NULL, NULL, &eid, NULL)) return 1;
    limit(eid, &most);
    for (int i = 0; i < most; i++) {
        next(eid, &n, printf("%d\\n", n));
        limit(eid, &most);
    }
    return 0;
}
""",
}


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    return build_module(tmp_path_factory.mktemp("module"))


def files(found):
    """Those in which any pattern or function's formula is placed."""
    placed = [p for p in found["patterns"] + found["functions"] if p["function"]]
    return {Path(p["file"] or "a file without lines").name for p in placed}


def callers(found):
    return {edge["caller"] for edge in found["call_graph"]} - {None}


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_qsort_is_a_loop_at_the_line_that_calls_it(module, tmp_path, level):
    run("gcc", level, "-g", SOURCE / "sorting.c", *module.ldflags, "-o", tmp_path / "host")
    found = report(tmp_path, tmp_path / "host", module.enclave)
    (gets,) = (row["count"] for row in found["calls"] if row["name"] == "get")
    assert loops(found) == {
        at("sorting.c", "fills"): (["put"], 64),
        at("sorting.c", "sorts"): (["get"], gets),
    }
    assert files(found) == {"sorting.c"}
    assert callers(found) == {"main", "fill", "by_value", "module_get", "module_put"}


def test_a_budget_may_still_name_a_librarys_function(module, tmp_path):
    run("gcc", "-g", SOURCE / "sorting.c", *module.ldflags, "-o", tmp_path / "host")
    report(tmp_path, tmp_path / "host", module.enclave)
    budget = ["--fail-over", "_start=64"]
    done = callfold("report", tmp_path / "trace.db", *budget, status=None)
    assert "where 64 are allowed" in done.stderr


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("compiler", ["g++", pytest.param("clang++", marks=needs("clang++"))])
def test_the_algorithms_of_cxx_are_loops_where_they_are_used(module, tmp_path, compiler, level):
    source = SOURCE / "algorithms.cpp"
    run(compiler, level, "-g", "-pthread", source, *module.ldflags, "-o", tmp_path / "host")
    found = report(tmp_path, tmp_path / "host", module.enclave)
    seen = loops(found)
    assert seen.pop(at(source.name, "orders"))[0] == ["get"]
    assert seen == {
        at(source.name, "visits"): (["put"], 63),
        at(source.name, "searches"): (["get"], 63),
        at(source.name, "calls each"): (["get"], 63),
        at(source.name, "pairs up"): (["put", "get"], 8 * 64),
        at(source.name, "pairs with"): (["get"], 8 * 64),
    }
    assert files(found) <= {source.name, "module.c"}


def test_without_lines_the_namespace_shows_the_library(module, tmp_path):
    run("g++", "-pthread", SOURCE / "algorithms.cpp", *module.ldflags, "-o", tmp_path / "host")
    found = report(tmp_path, tmp_path / "host", module.enclave)
    places = {p["function"].partition("(")[0] for p in found["patterns"] if p["kind"] == "loop"}
    assert places == {"visit", "search", "order", "call_each", "pair_up"}


@needs("rustc")
@pytest.mark.parametrize("level", ["0", "3"])
def test_rusts_iterators_are_loops_where_they_are_used(module, tmp_path, level):
    flags = ["-g", f"-Copt-level={level}", *(f"-Clink-arg={flag}" for flag in module.ldflags)]
    run("rustc", "--edition=2021", *flags, SOURCE / "host.rs", "-o", tmp_path / "host")
    found = report(tmp_path, tmp_path / "host", module.enclave)
    seen = loops(found)
    assert seen.pop(at("host.rs", "sorts"))[0] == ["get"]
    assert seen == {at("host.rs", "fills"): (["put"], 400), at("host.rs", "sums"): (["get"], 300)}
    assert files(found) <= {"host.rs", "module.c"}


@needs("go")
@pytest.mark.parametrize(
    "flags",
    [[], ["-gcflags=-N -l"], ["-ldflags=-s -w"], ["-trimpath", "-buildmode=pie", "-ldflags=-s"]],
)
def test_a_go_host_gets_its_loops_at_its_own_lines(module, tmp_path, flags):
    cgo = {"CGO_ENABLED": "1", "CGO_LDFLAGS": " ".join(module.ldflags)}
    build = ["go", "build", *flags, "-o", tmp_path / "host", "host.go"]
    run(*build, cwd=SOURCE, env=os.environ | cgo)
    found = report(tmp_path, tmp_path / "host", module.enclave)
    seen = loops(found)
    assert seen.pop(at("host.go", "sorts"))[0] == ["get"]
    assert seen == {at("host.go", "fills"): (["put"], 400), at("host.go", "sums"): (["get"], 300)}
    assert files(found) <= {"host.go", "module.c"}
    assert all(name.startswith(("main.", "module_")) for name in callers(found))


def assert_a_loop_of_get_and_put(found, rounds):
    """A pause of the scheduler's may cut a round in two, and so make a further pattern."""
    unplaced = [p for p in found["patterns"] if p["kind"] == "loop" and not p["function"]]
    assert unplaced
    assert all(set(pattern["calls"]) == {"get", "put"} for pattern in unplaced)
    assert 1.8 * rounds <= sum(pattern["transitions"] for pattern in unplaced) <= 2.02 * rounds


@pytest.mark.parametrize("rounds", [300, 40_000])
def test_pythons_loops_are_found_from_the_order_of_its_calls(module, tmp_path, rounds):
    script = [sys.executable, SOURCE / "host.py", module.library, module.enclave, rounds]
    found = report(tmp_path, *script)
    assert_a_loop_of_get_and_put(found, rounds)
    assert loops(found)[at("module.c", "weighs all")] == (["weigh"], 100)
    assert files(found) == {"module.c"}
    assert callers(found) == {"module_put", "module_weigh_all"}
    suggested = callfold_json("suggest", tmp_path / "trace.db")["suggestions"]
    assert {one["function"] for one in suggested if one["kind"] == "bundle"} == {"module_weigh_all"}


def python_report(module, folder, statements):
    script = "import ctypes, sys\nm = ctypes.CDLL(sys.argv[1])\n"
    script += f"m.module_open(sys.argv[2].encode())\n{statements}"
    return report(folder, sys.executable, "-c", script, module.library, module.enclave)


def test_an_excerpt_keeps_whole_what_an_interpreter_calls(module, tmp_path):
    found = python_report(module, tmp_path, "for key in range(20_000): m.module_swap(key, key + 1)")
    assert found["examined"]
    assert_a_loop_of_get_and_put(found, 40_000)
    (sequence,) = (p for p in found["patterns"] if p["kind"] == "sequence" and p["function"])
    assert (sequence["line"], sequence["instances"]) == (at("module.c", "swaps")[1], 20_000)
    assert sequence["expression"] == "get · get · put · put"


def test_a_script_that_polls_is_not_placed_in_the_interpreter(module, tmp_path):
    wait = "m.module_put(5, 0)\nfor _ in range(50): m.module_get(5)\n"
    found = python_report(module, tmp_path, f"{wait}m.module_put(5, 1)\nm.module_get(5)\n" * 9)
    assert [p["function"] for p in found["patterns"] if p["kind"] == "polling"] == [None]


@needs("javac")
def test_the_jvms_loops_are_found_from_the_order_of_its_calls(module, tmp_path):
    binding, rounds = tmp_path / "libbinding.so", 20_000  # enough to have the loop compiled
    run(
        "gcc", "-O2", "-g", "-shared", "-fPIC", SOURCE / "binding.c", *module.ldflags, "-o", binding
    )
    run("javac", "-d", tmp_path, SOURCE / "Host.java")
    environment = os.environ | {"ENCLAVE": str(module.enclave)}
    found = report(tmp_path, "java", "-cp", tmp_path, "Host", binding, rounds, env=environment)
    assert_a_loop_of_get_and_put(found, rounds)
    assert files(found) <= {"binding.c", "module.c"}


@pytest.mark.parametrize("way", ["run", "patch"])
def test_what_a_fold_leaves_is_not_placed_in_the_engine(tmp_path, way):
    project = Project(tmp_path, FOLDED)
    project.suggest()
    if way == "patch":
        project.patched()
    else:
        command = [*CALLFOLD, "run", project.plan, "--", *project.command()]
        callfold("record", "-o", tmp_path / "after.db", "--", *command)
    frames = read_trace(tmp_path / "after.db").calls[-1].stack.frames
    assert any("/hotcall/engine/" in frame.file for frame in frames)
    found = callfold_json("report", tmp_path / "after.db")
    line = line_of(project.src / "app.c", "for (")
    # The call before the loop counts with it only if the loop follows soon.
    assert loops(found) in [{("app.c", line): (["next"], n)} for n in (300, 301)]
    assert files(found) == {"app.c"}
    assert callers(found) == {"main"}
