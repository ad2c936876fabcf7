"""Finding the enclave in a source tree, and `callfold edl --source`."""

import json
from pathlib import Path

import pytest

from callfold.clang_driver import find_clang
from callfold.errors import CallfoldError
from helpers.source_trees import derive_from, write_tree
from helpers.support import ROOT, callfold, callfold_json

EDL = "trusted { public int f(void); }; untrusted { void say(void); };"
CALLER = '#include "e_t.h"\nint helper(void);\nint f(void) { return helper(); }\n'
HARMLESS = "int helper(void) { return 1; }\n"
COUNTING = "int n;\nint helper(void) { return n++; }\n"
FLOWS = ROOT / "examples/flows"


def f_of(folder, files):
    return derive_from(folder, EDL, files).calls["f"]


def commands(folder, flags, *names, compiler="cc"):
    entries = [
        {"directory": str(folder), "file": n, "command": f"{compiler} {flags} -c {n}"}
        for n in names
    ]
    return {"build/compile_commands.json": json.dumps(entries)}


def test_the_untrusted_side_is_left_out(tmp_path):
    files = {"in/e.c": CALLER, "in/h.c": HARMLESS, "out/app.h": '#include "e_u.h"\n'}
    files["out/app.c"] = f'#include "app.h"\n{COUNTING}'
    files["out/wrap.c"] = '#include "sgx_urts.h"\nint m; int f(void) { return m++; }'
    assert f_of(tmp_path, files).has_no_effects


def test_an_ocalls_body_is_not_the_enclaves(tmp_path):
    files = {"e.c": '#include "e_t.h"\nint f(void) { return say(); }', "o.c": "void say(void) {}"}
    assert f_of(tmp_path, files).ocalls == {"say"}


@pytest.mark.parametrize(
    "rival", [COUNTING, f"#ifdef X\n{COUNTING}#endif\n", f'#include "absent.h"\n{HARMLESS}']
)
def test_every_definition_of_a_name_counts(rival, tmp_path):
    assert not f_of(tmp_path, {"e.c": CALLER, "a.c": HARMLESS, "b.c": rival}).has_no_effects


def test_a_weak_definition_may_be_replaced(tmp_path):
    assert (
        "weak"
        in f_of(tmp_path, {"e.c": CALLER, "a.c": f"__attribute__((weak)) {HARMLESS}"}).unknown
    )


def test_commands_choose_the_files(tmp_path):
    files = {"e.c": CALLER, "a.c": HARMLESS, "b.c": COUNTING}
    assert f_of(tmp_path, files | commands(tmp_path, "", "e.c", "a.c")).has_no_effects


def test_commands_for_the_program_alone_choose_nothing(tmp_path):
    files = {"e.c": CALLER, "a.c": HARMLESS, "b.c": COUNTING}
    assert f_of(tmp_path, files | commands(tmp_path, "", "a.c")).writes


@pytest.mark.parametrize("flags", ["-DCOUNT", "-O2 -MF deps -fplugin=absent.so"])
def test_commands_settle_the_macros(flags, tmp_path):
    files = {"e.c": "int n; int f(void) {\n#ifdef COUNT\nn++;\n#endif\nreturn n; }"}
    call = f_of(tmp_path, files | commands(tmp_path, flags, "e.c"))
    assert (call.unknown, call.has_no_effects) == ("", "COUNT" not in flags)


def test_headers_are_found_in_the_tree(tmp_path):
    header = "#ifndef H\n#define H\n#define helper renamed\n#endif\n"
    include = "#include <lib/names.h>\n"
    files = {"src/e.c": include + CALLER, "src/a.c": include + HARMLESS, "inc/lib/names.h": header}
    assert f_of(tmp_path, files).has_no_effects


def test_a_header_that_the_build_picks_makes_its_macros_unsure(tmp_path):
    code = '#ifdef X\n#include "a.h"\n#else\n#include "b.h"\n#endif\n'
    code += "int n;\nint f(void) { COUNT; return n; }"
    files = {"e.c": code, "a.h": "#define COUNT n++\n", "b.h": "#define COUNT\n"}
    assert "whether the build defines X" in f_of(tmp_path, files).unknown


@pytest.mark.parametrize(
    "code",
    [
        "#ifndef STEP\n#define STEP 0\n#endif\nint f(void) { return STEP; }",
        "#ifndef STEP\n#define STEP 1\n#endif\nint t[STEP];\nint f(void) { return *t; }",
        "#ifndef STEP\n#define STEP(n)\n#endif\nint n;\nint f(void) { STEP(n); return n; }",
        "#ifdef STEP\ntypedef volatile int t;\n#else\ntypedef int t;\n#endif\n"
        "t n;\nint f(void) { return n; }",
        "int n; int f(void) {\n#ifdef __STEP__\nn++;\n#endif\nreturn n; }",
    ],
)
def test_what_the_build_may_change_takes_its_commands(code, tmp_path):
    assert "STEP" in f_of(tmp_path, {"e.c": code}).unknown
    assert f_of(tmp_path, commands(tmp_path, "", "e.c")).has_no_effects


@pytest.mark.parametrize(
    ("test", "is_sure"),
    [
        ("!defined(__clang__)", False),
        ("__GNUC__ >= 8", False),
        ("defined __OPTIMIZE__", False),
        ("defined(__GNUC__) || defined(__clang__)", True),
        ("__x86_64__ && __GNUC__ >= 4", True),
    ],
)
def test_code_that_another_compiler_may_see_otherwise_needs_hints(test, is_sure, tmp_path):
    files = {"e.c": f"int n; int f(void) {{\n#if {test}\nn++;\n#endif\nreturn n; }}"}
    for more in ({}, commands(tmp_path, "", "e.c")):
        call = f_of(tmp_path, files | more)
        assert (call.unknown, not call.doubt) == ("", is_sure)


@pytest.mark.parametrize(
    ("compiler", "test", "writes"),
    [
        ("gcc", "!defined(__clang__) && !defined(__llvm__)", True),
        ("gcc", "defined(__clang__)", False),
        ("gcc", "__GNUC__ >= 8", True),
        ("gcc", "defined __OPTIMIZE__", False),
        ("gcc -O2", "defined __OPTIMIZE__", True),
        ("gcc -O2 -O0", "defined __OPTIMIZE__", False),
        ("gcc -Os", "defined __OPTIMIZE_SIZE__", True),
        ("gcc -O2 -U__OPTIMIZE__", "defined __OPTIMIZE__", False),
        ("gcc -D__OPTIMIZE__", "defined __OPTIMIZE__", True),
        ("gcc -D__clang__=1", "defined __clang__", True),
        (Path(find_clang()).name, "defined __clang__", True),
    ],
)
def test_an_enclaves_command_says_which_compiler_builds_it(compiler, test, writes, tmp_path):
    files = {"e.c": f"int n; int f(void) {{\n#if {test}\nn++;\n#endif\nreturn n; }}"}
    call = f_of(tmp_path, files | commands(tmp_path, "-nostdinc", "e.c", compiler=compiler))
    assert (call.unknown, call.doubt, bool(call.writes)) == ("", "", writes)


def test_a_branch_that_only_gcc_can_compile_leaves_a_doubt(tmp_path):
    nested = "int inner(void) { return n++; } inner();"
    files = {"e.c": f"int n; int f(void) {{\n#ifndef __clang__\n{nested}\n#endif\nreturn n; }}"}
    call = f_of(tmp_path, files | commands(tmp_path, "-nostdinc", "e.c", compiler="gcc"))
    assert "__clang__" in call.doubt


def test_a_compiler_that_is_not_on_the_path_is_not_run(tmp_path):
    (compiler := tmp_path / "gcc").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    compiler.chmod(0o755)
    files = {"e.c": "int n; int f(void) {\n#ifndef __clang__\nn++;\n#endif\nreturn n; }"}
    call = f_of(tmp_path, files | commands(tmp_path, "-nostdinc", "e.c", compiler=compiler))
    assert "__clang__" in call.doubt
    assert not (tmp_path / "ran").exists()


def test_a_stand_in_for_a_library_function_may_not_be_linked(tmp_path):
    files = {"e.c": "long clock(void); int f(void) { return clock(); }"}
    files["test/fake.c"] = "long clock(void) { return 0; }"
    assert "a library defines clock too" in f_of(tmp_path, files).unknown
    assert "clock" in f_of(tmp_path, commands(tmp_path, "", "e.c")).varies


def test_a_missing_header_is_a_problem_with_advice(tmp_path):
    effects = derive_from(tmp_path, EDL, {"e.c": '#include "absent.h"\nint f(void) { return 0; }'})
    assert effects.problems == ("e.c:1: 'absent.h' file not found; name its folder with -I",)
    assert effects.calls["f"].unknown == effects.problems[0]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no C or C\\+\\+ source"),
        ({"e.c": "", "compile_commands.json": "{"}, "not a compilation database"),
        ({"e.c": "", "compile_commands.json": "[{}]"}, "an entry has no 'directory'"),
    ],
)
def test_a_bad_tree_is_refused(files, message, tmp_path):
    with pytest.raises(CallfoldError, match=message):
        derive_from(tmp_path, EDL, files)


def test_the_command_shows_each_verdict():
    listing = callfold("edl", FLOWS / "flows.edl", "--source", FLOWS).stdout
    assert "writes table.linked at enclave.c:" in listing
    assert "invalidated by flow_add, flow_destroy (same flow, if from 1 to 256)\n" in listing
    calls = callfold_json("edl", FLOWS / "flows.edl", "--source", FLOWS)["ecalls"]
    harmless = [call["name"] for call in calls if call["effects"]["no_effects"]]
    assert harmless == ["flow_collect", "flow_is_hidden", "flow_cookie", "flow_lookup"]
    assert listing.count("harmless for any argument") == len(calls)
    assert all(call["effects"]["harmless"] for call in calls)


def test_the_draft_holds_what_was_derived(tmp_path):
    edl = "trusted { public int f([user_check] int *p); public int now(void);"
    edl += "public int share(void); };"
    code = "int n; volatile int v; int f(int *p) { return n + !p; } int now(void) { return v; }"
    code += "int share(void) { return 9 / n; }"
    write_tree(tmp_path, edl, {"e.c": code})
    draft = callfold("edl", tmp_path / "e.edl", "--source", tmp_path, "--draft-hints").stdout
    assert '[calls.f]\nreads = ["n"]\nwrites = []\nharmless = true\n' in draft
    assert '\np = "identity"' in draft
    assert "calls.now" not in draft
    assert "returns = true\n# harmless = true  # not shown: e.c:1: it may divide" in draft
    (tmp_path / "hints.toml").write_text(draft)
    callfold("edl", tmp_path / "e.edl", "--hints", tmp_path / "hints.toml")
