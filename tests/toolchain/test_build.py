import os
import subprocess

import pytest

from helpers.support import PROGRAMS, callfold

FILES = {
    "my-calls.edl": """#define N 2
        enclave { from "more.edl" import *; // } a brace in a comment
            trusted { public int add([in, count=N] int *pair); }; }; /* and } another */""",
    "lib/more.edl": "enclave { untrusted { int bonus(void); }; };",
    "a.c": '#include "my-calls_t.h"\nint twice(int);\n'
    "int add(int *pair) { int b; bonus(&b); return twice(pair[0] + pair[1]) + b; }",
    "b.cpp": 'extern "C" int twice(int n) { return FACTOR * n; }',
    "app.c": '#include "host.h"\n#include "my-calls_u.h"\nint bonus(void) { return 1; }\n'
    'int main(void) { int r; OK(add(open_enclave(), &r, (int[]){1, 2})); show("r", r); }',
    "broken.c": "int add(int *pair) { return oops; }",
    "empty.c": "",
    "private.edl": "enclave { trusted { void f(void); }; };",
}
EDL = ["--edl", "my-calls.edl", "-I", "lib"]


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "my project"
    (folder / "lib").mkdir(parents=True)
    for name, text in FILES.items():
        (folder / name).write_text(text + "\n")
    return folder


def test_a_program_is_built_and_runs_from_anywhere(project):
    sources = ["--enclave", "a.c", "b.cpp", "--app", "app.c", "-I", PROGRAMS]
    done = callfold("build", *EDL, *sources, "--cflags", "-DFACTOR=2", "-o", "out", cwd=project)
    assert "built out/enclave.signed.so and out/app" in done.stderr
    assert subprocess.check_output([project / "out/app"], text=True) == "r 7\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--edl", "gone.edl", "--enclave", "a.c"], "cannot read gone.edl"),
        (["--edl", "my-calls.edl", "--enclave", "a.c"], "my-calls.edl:2:24: cannot find more.edl"),
        (["--edl", "private.edl", "--enclave", "a.c"], "has no public ECall"),
        ([*EDL, "--enclave", "gone.c"], "cannot read gone.c"),
        ([*EDL, "--enclave", "broken.c"], "compiling broken.c failed"),
        ([*EDL, "--enclave", "empty.c"], "linking the enclave failed"),
        ([*EDL, "--enclave", "a.c", "--stack-kib", "33"], "multiples of 4096"),
        ([*EDL, "--enclave", "a.c", "-o", "a.c"], "cannot write to a.c"),
    ],
)
def test_a_mistake_is_named(project, arguments, message):
    assert message in callfold("build", "-o", "out", *arguments, status=1, cwd=project).stderr


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"SGX_SDK": "/no/such/sdk"}, "unset it to use the embedded simulator"),
        ({"SGX_SDK": "/no/such/sdk", "SGX_MODE": "hw"}, "must be SIM or HW"),
        ({"CC": "/no/such/cc"}, "needs the C preprocessor"),
        ({"CC": "'gcc"}, "CC is not a command"),
    ],
)
def test_a_bad_environment_is_named(project, variables, message):
    arguments, env = [*EDL, "--enclave", "a.c", "-o", "out"], {**os.environ, **variables}
    assert message in callfold("build", *arguments, status=1, cwd=project, env=env).stderr
