"""Finding the enclave in a source tree, and `callfold edl --source`."""

import json

import pytest

from callfold.errors import CallfoldError
from source_trees import derive_from, write_tree
from support import ROOT, callfold, callfold_json

EDL = "trusted { public int f(void); }; untrusted { void say(void); };"
CALLER = '#include "e_t.h"\nint helper(void);\nint f(void) { return helper(); }\n'
HARMLESS = "int helper(void) { return 1; }\n"
COUNTING = "int n;\nint helper(void) { return n++; }\n"
FLOWS = ROOT / "examples/flows"


def f_of(folder, files):
    return derive_from(folder, EDL, files).calls["f"]


def commands(folder, flags, *names):
    entries = [
        {"directory": str(folder), "file": n, "command": f"cc {flags} -c {n}"} for n in names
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


def test_a_missing_header_is_a_problem_with_advice(tmp_path):
    effects = derive_from(tmp_path, EDL, {"e.c": '#include "absent.h"\nint f(void) { return 0; }'})
    assert effects.problems == ("e.c:1: 'absent.h' file not found; name its folder with -I",)
    assert effects.calls["f"].unknown == effects.problems[0]


@pytest.mark.parametrize(
    ("code", "verdict"),
    [
        ("struct P { int a; }; int f() { P p, q = {n}; p.a = q.a; return p.a; }", "harmless"),
        (
            "int w(int) { return 0; } int w(char) { return n++; } int f() { return w('a'); }",
            "writes",
        ),
        ("template <class T> int w(T *p) { return ++*p; } int f() { return w(&n); }", "writes"),
        ("void w(int &r) { r++; } int f() { w(n); return 0; }", "unknown"),
        ("struct G { ~G() { n++; } }; int f() { G g; return 0; }", "unknown"),
        ("struct G { int m() { return n++; } }; int f() { G g; return g.m(); }", "unknown"),
        ("struct G { int a = n++; }; int f() { G g = {}; return 0; }", "unknown"),
        ("int w(int k = n++) { return k; } int f() { return w(); }", "unknown"),
        ("int w(int k = (n++, 1)) { return k; } int f() { return w(); }", "unknown"),
        ("int f() { return [] { return n++; }(); }", "unknown"),
        ("int f() { int k; (n ? k : n) = 1; return 0; }", "unknown"),
        ("int w() { return 1; } int f() { static int k = w(); return k; }", "unknown"),
    ],
)
def test_cxx_is_followed_as_far_as_it_is_c(code, verdict, tmp_path):
    call = f_of(tmp_path, {"e.cpp": f'extern "C" int f();\nint n;\n{code}'})
    assert ("unknown" if call.unknown else "writes" if call.writes else "harmless") == verdict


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
    assert "no effects\n         invalidated by flow_add, flow_destroy\n" in listing
    calls = callfold_json("edl", FLOWS / "flows.edl", "--source", FLOWS)["ecalls"]
    harmless = [call["name"] for call in calls if call["effects"]["no_effects"]]
    assert harmless == ["flow_collect", "flow_is_hidden", "flow_cookie", "flow_lookup"]


def test_the_draft_holds_what_was_derived(tmp_path):
    edl = "trusted { public int f([user_check] int *p); public int now(void); };"
    code = "int n; volatile int v; int f(int *p) { return n + !p; } int now(void) { return v; }"
    write_tree(tmp_path, edl, {"e.c": code})
    draft = callfold("edl", tmp_path / "e.edl", "--source", tmp_path, "--draft-hints").stdout
    assert '[calls.f]\nreads = ["n"]\nwrites = []\n' in draft
    assert '\np = "identity"' in draft
    assert "calls.now" not in draft
    (tmp_path / "hints.toml").write_text(draft)
    callfold("edl", tmp_path / "e.edl", "--hints", tmp_path / "hints.toml")
