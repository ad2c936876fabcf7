"""A patch keeps what the compiler and git make of the files that it edits."""

import subprocess

import pytest

from helpers.patching import Project

pytestmark = pytest.mark.slow

ENCLAVE = {
    "e.edl": "enclave { trusted { public int add(int x); }; };",
    "enclave.c": '#include "e_t.h"\nstatic unsigned sum;\nint add(int x) { return sum += x; }\n',
}
PROXIES = '#include "sgx_urts.h"\n#include "e_u.h"\nstatic sgx_enclave_id_t eid;\n'
WRAPPERS = f"""#ifdef USE_SGX
{PROXIES}#endif
#include <stddef.h>
int start(const char *file)
{{
#ifdef USE_SGX
    return sgx_create_enclave(file, 1, NULL, NULL, &eid, NULL);
#else
    return 0;
#endif
}}
int deposit(int x)
{{
    static int sum;
#ifdef USE_SGX
#ifdef TWICE
    add(eid, NULL, x);
#endif
    add(eid, &sum, x);
    return sum;
#else
    return sum += x;
#endif
}}
"""
MAIN = """#include <stdio.h>
#define SAY(number) printf("%d: %ld\\n", __LINE__, number)
int start(const char *file);
int deposit(int x);
int main(int argc, char **argv)
{
    long total = start(argv[1]);
    for (int i = 0; i < 50 * argc; i++) {
        total += deposit(i);
    }
    SAY(total);
    return 0;
}
"""
LAYOUTS = {"one file": {"app.c": WRAPPERS + MAIN}, "two": {"app.c": MAIN, "app_sgx.c": WRAPPERS}}


def without_sgx(project):
    program = project.folder / "plain"
    subprocess.run(
        ["cc", "-Wall", "-Werror", *project.src.glob("app*.c"), "-o", program], check=True
    )
    return subprocess.check_output([program, ""], text=True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_build_prints_the_same_numbers_and_lines(tmp_path, layout):
    project = Project(tmp_path, ENCLAVE | LAYOUTS[layout], "-DUSE_SGX")
    twice = project.record(tmp_path / "twice.db", "-DUSE_SGX -DTWICE")
    assert without_sgx(project) == project.printed != twice[0]
    assert project.suggest()["bundles"]["main"]["enabled"]
    printed, transitions = project.patched()
    assert printed == without_sgx(project) == project.printed
    assert transitions <= 2 < project.before
    assert project.record(tmp_path / "twice.db", "-DUSE_SGX -DTWICE") == twice


def simple(function, call):
    return f"""#include <assert.h>
#include <stdio.h>
{PROXIES}#ifndef STEP
#define STEP 1
#endif
__attribute__((noinline)) {function}
int main(int argc, char **argv)
{{
    if (sgx_create_enclave(argv[1], 1, NULL, NULL, &eid, NULL)) return 3;
    int r = {call};
    add(eid, &r, r);
    printf("%d\\n", r);
    return 0;
}}
"""


ENDLESS = """static int work(int n)
{
    for (int i = 0;; i++) {
        if (i == n) {
            return i;
        }
        assert(add(eid, NULL, STEP > 1 ? 7 : i) == SGX_SUCCESS);
    }
}"""


@pytest.fixture
def endless(tmp_path):
    return Project(tmp_path, ENCLAVE | {"app.c": simple(ENDLESS, "work(50 * argc)")})


def test_a_function_may_end_in_its_loop_and_other_macros_get_no_graph(endless, tmp_path):
    others = {flags: endless.record(tmp_path / "o.db", flags) for flags in ("-DSTEP=2", "-DNDEBUG")}
    endless.suggest()
    printed, transitions = endless.patched()
    assert printed == endless.printed
    assert transitions <= 3
    assert "#line" not in (endless.src / "app.c").read_text()  # only `assert` has `__LINE__`
    assert {flags: endless.record(tmp_path / "o.db", flags) for flags in others} == others


def test_the_advised_command_applies_a_patch_to_crlf_files(tmp_path):
    files = ENCLAVE | {"app.c": simple(ENDLESS, "work(50 * argc)")}
    project = Project(tmp_path, {name: text.replace("\n", "\r\n") for name, text in files.items()})
    project.suggest()
    said = project.patch("-o", series := tmp_path / "fold.patch").stderr
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    advised = said.partition("apply it with git ")[2].partition(" or patch -p1")[0].split()
    subprocess.run(["patch", "-p1", "--dry-run", "-i", series], cwd=project.src, check=True)
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Start"], [*advised, series]):
        subprocess.run([*git, *arguments], cwd=project.src, check=True, capture_output=True)
    after = (project.src / "app.c").read_bytes()
    assert b"HOTCALL_GATHER" in after
    assert after.count(b"\n") == after.count(b"\r\n")


LATIN_1_E = "\udce9"  # the byte 0xe9 by itself, which is not UTF-8
BEYOND_ASCII = f"""static int work(int größe)
{{
    int sum = 0; /* caf{LATIN_1_E} */
    for (int übung = 0; übung < größe; /* {LATIN_1_E}tape */ übung++) {{
        add(eid, &sum, übung);
    }}
    return sum;
}}"""


def test_names_beyond_ascii_and_stray_bytes_come_through_a_patch(tmp_path):
    source = "\ufeff" + simple(BEYOND_ASCII, "work(50 * argc)")
    project = Project(tmp_path, ENCLAVE | {"app.c": source})
    before = (project.src / "app.c").read_bytes().splitlines()
    assert project.suggest()["bundles"]["work"]["enabled"]
    printed, transitions = project.patched()
    assert printed == project.printed
    assert transitions <= 3
    after = iter((project.src / "app.c").read_bytes().splitlines())
    assert all(line in after for line in before)  # each is still there, in order
