"""The compiler checks each use of the macros against the EDL."""

import subprocess

import pytest

PROGRAM = """\
#include "runtime_hotcall_u.h"
void use(struct hotcall *runtime, uint32_t *values, const int *fixed, double *reals, char **texts)
{
    struct hotcall_report report;
    HOTCALL_BUNDLE(runtime, &report) {
%s
    }
}
"""
WRONG = [
    "HOTCALL(no_such_ecall, 1);",
    "HOTCALL(secret);",
    "HOTCALL(excluded);",
    "HOTCALL(negate, 1, 2);",
    "HOTCALL(fill, values);",
    "HOTCALL(negate, values);",
    "HOTCALL(fill, 7, 1);",
    "HOTCALL(fill, reals, 1);",
    "HOTCALL(fill, (const uint32_t *)values, 1);",
    "HOTCALL(fill, HOTCALL_AT(reals, 1, 0), 1);",
    "HOTCALL(fill, HOTCALL(negate, 1), 1);",
    "HOTCALL(negate, HOTCALL(inside));",
    "HOTCALL(negate, HOTCALL(fill, values, 1));",
    "HOTCALL(halve, HOTCALL(negate, 1));",
    "HOTCALL(sum_wide, 1);",
    "HOTCALL(length, HOTCALL_GET(texts, 1, 0));",
    "HOTCALL(negate, HOTCALL(negate, 1) + 1);",
    "if (HOTCALL(negate, 1)) {}",
    "HOTCALL_IF(HOTCALL(halve, 1)) {}",
    "HOTCALL_PUT(fixed, 1, 0, 1);",
    "HOTCALL_PUT(texts, 1, 0, HOTCALL(negate, 1));",
    "HOTCALL_OP(1, /, 1);",
    "HOTCALL_IS(1, &&, 1);",
    "HOTCALL_NOW(runtime, negate, NULL);",
]
RIGHT = [
    "HOTCALL(fill, HOTCALL_AT(values, 4, 1), HOTCALL_GET(values, 4, 0));",
    "HOTCALL(halve, HOTCALL_GET(reals, 1, 0));",
    "HOTCALL_MAP(reals, real, reals, 2, HOTCALL(halve, real));",
    "HOTCALL_IF(HOTCALL_IS(HOTCALL(inside), !=, (void *)values)) { HOTCALL(fill, NULL, 0); }",
    "HOTCALL_FOR(i, 2) { HOTCALL_FOR(j, i) { HOTCALL(length, texts[*fixed]); } }",
]
# The warnings that Intel's samples turn on.
WARNINGS = ["-Wall", "-Wextra", "-Wshadow", "-Wcast-qual", "-Wconversion", "-Wundef", "-Werror"]


@pytest.fixture(
    params=[["cc", "-xc", "-std=c11"], ["c++", "-xc++", "-std=c++11"]], ids=["c", "c++"]
)
def errors(request, built):
    def compile_(lines, flags):
        command = [*request.param, "-fsyntax-only", *built.app_cflags, *flags, "-"]
        text = PROGRAM % "\n".join(f"{{ {line} }}" for line in lines)
        return subprocess.run(command, input=text, capture_output=True, text=True, check=False)

    return compile_


def test_right_uses_give_no_warning(errors):
    done = errors(RIGHT, WARNINGS)
    assert not done.returncode, done.stderr


def test_wrong_uses_are_errors_even_with_warnings_off(errors):
    messages = errors(WRONG, ["-w", "-ftrack-macro-expansion=0"]).stderr
    first = PROGRAM.split("\n").index("%s") + 1
    assert [line for n, line in enumerate(WRONG, first) if f"<stdin>:{n}:" not in messages] == []
